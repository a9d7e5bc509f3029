use std::fs;
use std::sync::Arc;

use glam::Vec3;
use piqt_core::{Split, Task};
use rand::RngExt;
use rapier3d::prelude::{Ball, Cuboid};
use tempfile::TempDir;

use super::*;
use crate::Sim;
use crate::sim::tests::{noiseless, scripted, training_success};
use crate::support::{built_in, stream};

const WORKSHOP: &str = include_str!("../../../../docs/example/workshop.toml");
const ARM: &str = include_str!("../../../../docs/example/arm.urdf");
const WEDGE: &str = include_str!("../../../../docs/example/wedge.obj");
const EXAMPLE: [(&str, &str); 3] = [("my.toml", WORKSHOP), ("arm.urdf", ARM), ("wedge.obj", WEDGE)];

/// A folder that holds the documented example.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        EXAMPLE.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    #[track_caller]
    fn edit(self, name: &str, old: &str, new: &str) -> Self {
        let text = fs::read_to_string(self.0.path().join(name)).unwrap();
        assert!(text.contains(old), "{old}");
        self.write(name, text.replacen(old, new, 1));
        self
    }

    fn load(&self) -> Result<Experiment> {
        Experiment::load(self.0.path().join("my.toml").to_str().unwrap())
    }

    /// The wedge's sides as it stands.
    fn wedge(&self) -> Vec3 {
        let solids = &self.load().unwrap().briefs[0].objects[0].colliders.solids.clone();
        Vec3::AXES.map(|axis| crate::solid::reach(solids, axis) + crate::solid::reach(solids, -axis)).into()
    }
}

fn stl(vertices: &[Vec3], triangles: &[[u32; 3]]) -> Vec<u8> {
    let mut bytes = [&[0; 80][..], &(triangles.len() as u32).to_le_bytes()].concat();
    for corners in triangles.iter().map(|triangle| triangle.map(|index| vertices[index as usize])) {
        bytes.extend([Vec3::ZERO].iter().chain(&corners).flat_map(Vec3::to_array).flat_map(f32::to_le_bytes));
        bytes.extend([0, 0]);
    }
    bytes
}

fn with_stl((vertices, triangles): (Vec<Vec3>, Vec<[u32; 3]>)) -> Folder {
    let folder = Folder::new().edit("my.toml", "wedge.obj", "Meshes/é 1.STL");
    folder.write("Meshes/é 1.STL", stl(&vertices, &triangles));
    folder
}

#[test]
fn the_kitchens_tasks_and_splits_are_the_papers() {
    let rows = include_str!("../../../../tests/data/saycan_tasks.csv").lines().skip(1);
    let paper = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split(','))).map(|cells| Task {
        instruction: cells[0].into(),
        skill: cells[1].into(),
        split: if cells[4] == "train" { Split::Train } else { Split::HeldOut },
    }));
    assert_eq!(paper.len(), 297);
    for (name, skill, count) in [
        ("saycan-297", "", 297),
        ("saycan-pick", "pick", 17),
        ("saycan-knock", "knock", 8),
        ("saycan-move", "move", 272),
    ] {
        let tasks = &built_in(name).tasks;
        assert_eq!((tasks.len(), built_in(name).control), (count, Control::Concurrent));
        assert!(paper.iter().all(|task| tasks.contains(task) == task.skill.starts_with(skill)), "{name}");
    }
    assert_eq!(built_in("six-objects").tasks.len(), 30);
}

#[test]
fn the_explorer_does_the_examples_tasks_with_its_arm_and_mesh() {
    let workshop = Folder::new().load().unwrap();
    let tasks = Vec::from_iter(workshop.tasks.iter().map(|task| (task.instruction.as_str(), task.split)));
    assert_eq!(
        (tasks.len(), tasks[0], tasks[2]),
        (5, ("pick wedge", Split::Train), ("pick apple", Split::HeldOut))
    );
    assert_eq!((workshop.robot.arm.joints.len(), workshop.files.len()), (6, 3));
    let elbow = workshop.robot.arm.solve(workshop.robot.workspace.home()).links[2].translation;
    assert!(elbow.z > 0.4, "{elbow}");
    let success = training_success(Sim::new(Arc::new(workshop), &noiseless()).unwrap(), 60, scripted);
    assert!(success > 0.9, "{success}");
}

#[test]
fn a_mesh_keeps_its_size_in_either_format_and_falls_to_rest() {
    assert!(Folder::new().wedge().abs_diff_eq(Vec3::new(0.09, 0.05, 0.045), 1e-5));
    let (mut vertices, triangles) = Cuboid::new(Vec3::new(40.0, 20.0, 10.0)).to_trimesh();
    vertices.iter_mut().for_each(|vertex| *vertex += 500.0);
    let brick = with_stl((vertices, triangles));
    assert!(brick.wedge().abs_diff_eq(Vec3::new(0.08, 0.04, 0.02), 1e-5));
    let on_edge = brick.edit("my.toml", "scale = 0.001", "scale = 0.001, turn = [20, 0, 0]");
    assert!(on_edge.wedge().abs_diff_eq(Vec3::new(0.08, 0.04, 0.02), 1e-3), "{}", on_edge.wedge());
}

#[test]
fn a_dense_mesh_is_cut_down_without_shrinking() {
    let folder = with_stl(Ball::new(30.0).to_trimesh(400, 400));
    let object = folder.load().unwrap().briefs[0].objects[0].clone();
    let crate::solid::Shape::Mesh(mesh) = &object.main_body().shape else { panic!() };
    assert!(mesh.triangles.len() < 25_000, "{}", mesh.triangles.len());
    assert!(folder.wedge().abs_diff_eq(Vec3::splat(0.06), 2e-3), "{}", folder.wedge());
}

#[test]
fn a_hollow_mesh_has_room_inside() {
    let (mut vertices, mut triangles) = (Vec::new(), Vec::new());
    for (half, at) in [
        ([40.0, 20.0, 4.0], [0.0; 3]),
        ([4.0, 20.0, 20.0], [-36.0, 0.0, 24.0]),
        ([4.0, 20.0, 20.0], [36.0, 0.0, 24.0]),
    ] {
        let (points, faces) = Cuboid::new(half.into()).to_trimesh();
        triangles.extend(faces.iter().map(|face| face.map(|index| index + vertices.len() as u32)));
        vertices.extend(points.iter().map(|point| point + Vec3::from(at)));
    }
    let filled = |folder: &Folder, point| {
        let shapes = folder.load().unwrap().briefs[0].objects[0].colliders.shapes.clone();
        shapes.iter().any(|(pose, shape)| shape.contains_point(pose, point))
    };
    let (trough, middle) = (with_stl((vertices, triangles)), Vec3::Z * 0.035);
    assert!(filled(&trough, middle));
    let trough = trough.edit("my.toml", "scale = 0.001", "scale = 0.001, hollow = true");
    assert!(!filled(&trough, middle) && filled(&trough, middle.with_x(0.036)));
}

#[test]
fn files_may_be_saved_as_windows_saves_them() {
    let folder = Folder::new();
    for (name, text) in
        [("my.toml", WORKSHOP), ("arm.urdf", ARM), ("wedge.obj", WEDGE.split_once('\n').unwrap().1)]
    {
        folder.write(name, format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")));
    }
    assert_eq!(folder.wedge(), Folder::new().wedge());
}

#[test]
fn a_urdf_finds_its_meshes_by_package_and_may_branch_after_its_flange() {
    let hand = r#"<link name="a"/><link name="b"/>
        <joint name="a" type="fixed"><parent link="link_6"/><child link="a"/></joint>
        <joint name="b" type="fixed"><parent link="link_6"/><child link="b"/></joint></robot>"#;
    let mesh = r#"<mesh filename="package://my_arm/meshes/link.obj" scale="0.001 0.001 0.001"/>"#;
    let folder = Folder::new().edit("my.toml", "arm.urdf", "ros/my_arm/urdf/arm.urdf");
    folder.write(
        "ros/my_arm/urdf/arm.urdf",
        ARM.replace("</robot>", hand).replace(r#"<cylinder radius="0.04" length="0.48"/>"#, mesh),
    );
    folder.write("ros/my_arm/meshes/link.obj", WEDGE);
    assert!(format!("{:#}", folder.load().err().unwrap()).contains("set arm.flange"));
    let arm = folder.edit("my.toml", "[arm]", "[arm]\nflange = \"link_6\"").load().unwrap().robot.arm;
    assert!(arm.joints[1].parts[0].solid.half.abs_diff_eq(Vec3::new(0.045, 0.025, 0.0225), 1e-6));
}

#[test]
fn an_arm_with_a_stiff_elbow_stands_back_and_one_with_a_stiff_wrist_has_its_gripper_turned() {
    let limits = |old: &str, new: &str| Folder::new().edit("arm.urdf", old, new).load().unwrap().robot;
    let elbow = r#"0.48"/><axis xyz="0 1 0"/><limit lower="-2.8" upper="2.8""#;
    assert!(limits(elbow, &elbow.replace("2.8", "2.2")).arm.joints[0].origin.translation.x < -0.04);
    for (lower, upper) in [(-2.9, 2.9), (0.24, 6.04)] {
        let wrist = format!(r#""revolute"><limit lower="{lower}" upper="{upper}" effort="1" velocity="1"/>"#);
        let robot = limits(r#""continuous">"#, &wrist);
        let turned = |yaw| crate::robot::Tool { yaw, ..robot.workspace.home() };
        assert!([-2.0, 0.0, 2.0].iter().all(|&yaw| robot.arm.solve(turned(yaw)).reached), "{lower}");
    }
}

#[test]
fn a_mistake_names_its_file_its_key_and_the_fix() {
    let (scene, last) = ("[scene]\n", "[tasks.tidy]");
    let far_zone = "[zones]\nmat = { shape = 'box', size = [0.1, 0.1, 0.002], at = [0.3, 0.9, 0] }";
    let knock = "[tasks.fell]\nskill = 'knock'\ninstruction = 'fell it'\nobjects = ['candle']";
    for (name, old, new, said) in [
        ("my.toml", "[arm]", "[arms]", &["`arms`", "choose from arm,"][..]),
        ("my.toml", "[arm]", "[arm", &["line 5"]),
        ("my.toml", "version = 1", "version = 2", &["version 2", "upgrade"]),
        ("my.toml", "\"kitchen\"", "\"kichen\"", &["include", "kitchen"]),
        ("my.toml", "\"kitchen\"", "\"other.toml\"", &["include", "other.toml"]),
        ("my.toml", "\"kitchen\"", "\"robot\"", &["[scene]", "include"]),
        ("my.toml", "mass = 0.08", "mas = 0.08", &["objects.wedge.mas", "`mass`"]),
        ("my.toml", "mass = 0.08", "mass = 80", &["objects.wedge", "kilograms"]),
        ("my.toml", "mass = 0.08", "like = \"wedge\"", &["objects.wedge", "leads back"]),
        ("my.toml", "scale = 0.001, ", "", &["objects.wedge", "scale = 0.001"]),
        ("my.toml", "wedge.obj", "gone.obj", &["objects.wedge", "parts[0]", "gone.obj"]),
        ("my.toml", "0.05, 0.12]", "0.12]", &["objects.candle.parts[0].size", "3"]),
        ("my.toml", "0.05, 0.12]", "nan, 0.12]", &["objects.candle", "size"]),
        ("my.toml", "colour = [245, 240, 215]", "paint = 1", &["objects.candle", "`colours`"]),
        ("my.toml", "\"cylinder\"", "\"cone\"", &["parts[0].shape", "`cylinder`"]),
        ("my.toml", "\"sponge\"", "\"spong\"", &["tasks.tidy", "near", "nearest is `sponge`"]),
        ("my.toml", "\"pick apple\"", "\"pick an apple\"", &["tasks.pick", "held_out", "pick apple"]),
        ("my.toml", "skill = \"pick\"", "skill = \"knock\"", &["tasks.pick", "`apple` is a ball"]),
        ("my.toml", "skill = \"pick\"", "skill = \"push\"", &["tasks.pick", "`direction`"]),
        ("my.toml", "pick {object}", "pick {thing}", &["tasks.pick", "{object}"]),
        ("my.toml", "pick {object}", "pick it", &["tasks.pick", "two tasks"]),
        (
            "my.toml",
            last,
            &format!("{scene}distractors = [18, 18]\n{last}"),
            &["scene", "lower scene.distractors"],
        ),
        ("my.toml", last, &format!("{scene}base = [-0.9, 0]\n{last}"), &["outside [workspace]"]),
        ("my.toml", last, &format!("[gripper]\nopening = 12\n{last}"), &["gripper.opening", "0.5"]),
        ("my.toml", last, &format!("[camera]\nfield_of_view = 10\n{last}"), &["raise camera.field_of_view"]),
        ("my.toml", "[arm]", "[arm]\nrest = [0, 0]", &["arm.rest", "6 joints"]),
        ("my.toml", "[arm]", "[arm]\nat = [-2, 0, 0]", &["cannot point the gripper down", "arm.at"]),
        ("my.toml", last, &format!("{far_zone}\n{last}"), &["zones.mat", "outside [workspace]"]),
        ("my.toml", last, &format!("{scene}layout = 'pile'\n{knock}\n{last}"), &["scene.layout", "knock"]),
        ("my.toml", "wedge.obj", "arm.urdf", &["objects.wedge", ".obj, .stl or .dae"]),
        ("arm.urdf", "</robot>", "", &["arm.urdf"]),
        ("arm.urdf", "</robot>", "<xacro:hand/></robot>", &["arm.urdf", "expand it"]),
        ("arm.urdf", "\"continuous\"", "\"floating\"", &["arm.urdf", "joint_6", "revolute"]),
        ("arm.urdf", "lower=\"-2.8\"", "lower=\"3\"", &["arm.urdf", "joint_1", "<limit>"]),
        ("wedge.obj", "f 3 4 6", "f 3 4 7", &["wedge.obj"]),
        ("wedge.obj", "45\nv 0 50 45", "0\nv 0 50 0", &["objects.wedge", "flat"]),
    ] {
        let error = format!("{:#}", Folder::new().edit(name, old, new).load().err().expect(new));
        assert!(["my.toml"].iter().chain(said).all(|words| error.contains(words)), "`{new}` gave: {error}");
    }
    assert!(Experiment::load("pick").err().unwrap().to_string().contains("saycan-pick"));
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_world_that_runs() {
    let mut rng = stream(0);
    for round in 0..150 {
        let (name, text) = EXAMPLE[round % 3];
        let (folder, mut bytes) = (Folder::new(), text.as_bytes().to_vec());
        let digits =
            Vec::from_iter((0..bytes.len()).filter(|&at| round % 2 == 0 || bytes[at].is_ascii_digit()));
        let at = digits[rng.random_range(0..digits.len())];
        bytes.splice(
            at..=at,
            ["", "0", "9", "-1", "e99", "nan", "\n", "\"", "\0"][rng.random_range(0..9)].bytes(),
        );
        folder.write(name, bytes);
        match folder.load() {
            Ok(experiment) => {
                training_success(Sim::new(Arc::new(experiment), &noiseless()).unwrap(), 1, scripted);
            }
            Err(error) => assert!(format!("{error:#}").contains("my.toml"), "{error:#}"),
        }
    }
}

#[test]
fn a_file_that_is_included_by_two_paths_counts_once() {
    let folder = Folder::new();
    folder.write("my.toml", "include = ['a/changed.toml', 'b/other.toml']");
    folder.write("base.toml", "include = ['saycan-pick']\ncontrol = 'concurrent'");
    folder.write("a/changed.toml", "include = ['../base.toml']\ncontrol = 'blocking'");
    folder.write("b/other.toml", "include = ['../base.toml']");
    assert_eq!(folder.load().unwrap().control, crate::Control::Blocking);
}

#[test]
fn a_text_stl_may_have_any_name_or_none() {
    let (vertices, triangles) = Cuboid::new(Vec3::new(40.0, 20.0, 10.0)).to_trimesh();
    let facets = String::from_iter(triangles.iter().map(|triangle| {
        let corners = triangle
            .map(|index| vertices[index as usize])
            .map(|v| format!("vertex {} {} {}\r\n", v.x, v.y, v.z));
        format!("facet normal 0 0 0\r\nouter loop\r\n{}endloop\r\nendfacet\r\n", corners.concat())
    }));
    for (mark, name) in [("\u{feff}", " brick"), ("", " pavé"), ("", "")] {
        let folder = Folder::new().edit("my.toml", "wedge.obj", "brick.stl");
        folder.write("brick.stl", format!("{mark}solid{name}\r\n{facets}endsolid{name}\r\n"));
        assert!(folder.wedge().abs_diff_eq(Vec3::new(0.08, 0.04, 0.02), 1e-5), "{name}");
    }
}

#[test]
fn a_mesh_that_cannot_be_read_whole_is_refused() {
    let node = r##"<node><instance_geometry url="#g"/></node>"##;
    let collada = format!(
        r##"<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
        <library_geometries><geometry id="g"><mesh>
        <source id="p"><float_array id="f" count="12">0 0 0 50 0 0 0 50 0 0 0 50</float_array>
        <technique_common><accessor source="#f" count="4" stride="3"><param name="X" type="float"/>
        <param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common></source>
        <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
        <triangles count="4"><input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2 0 1 3 0 2 3 1 2 3</p></triangles>
        </mesh></geometry></library_geometries>
        <library_visual_scenes><visual_scene id="s">{node}</visual_scene></library_visual_scenes></COLLADA>"##
    );
    let folder = Folder::new().edit("my.toml", "wedge.obj", "wedge.dae");
    folder.write("wedge.dae", &collada);
    assert!(folder.wedge().min_element() > 0.02);
    for (text, cause) in [
        (collada.replace(node, &node.repeat(2)), "instances"),
        (collada.replace("2 3</p>", "2 9</p>"), "missing"),
        ("version https://git-lfs.github.com/spec/v1\n".into(), "git lfs pull"),
    ] {
        folder.write("wedge.dae", text);
        let error = format!("{:#}", folder.load().err().expect(cause));
        assert!(error.contains(cause) && error.contains("wedge.dae"), "{error}");
    }
}

#[test]
fn a_urdf_may_have_xacro_in_a_comment_and_a_visual_of_no_size() {
    let folder = Folder::new().edit("arm.urdf", "</robot>", "<!-- <xacro:hand/> --></robot>");
    let folder = folder.edit("arm.urdf", r#"radius="0.04" length="0.48""#, r#"radius="0" length="0""#);
    assert_eq!(folder.load().unwrap().robot.arm.joints.len(), 6);
}

/// The example, with a box on its table.
fn furnished(size: &str, at: &str) -> Experiment {
    let table = "{ shape = 'box', size = [0.9, 2.4, 0.04], at = [0.45, 0, -0.02] }";
    let scene = format!(
        "[scene]\nfurniture = [{table}, {{ shape = 'box', size = {size}, at = {at} }}]\n[tasks.tidy]"
    );
    Folder::new().edit("my.toml", "[tasks.tidy]", &scene).load().unwrap()
}

#[test]
fn a_tall_wall_out_of_reach_does_not_keep_the_explorer_up() {
    let walled = Arc::new(furnished("[0.02, 2, 1]", "[0.88, 0, 0.5]"));
    assert!(training_success(Sim::new(walled, &noiseless()).unwrap(), 20, scripted) > 0.8);
}

#[test]
fn no_object_starts_inside_the_furniture() {
    let Experiment { stage, tasks, briefs, robot, .. } = furnished("[0.1, 0.1, 0.05]", "[0.27, 0, 0.025]");
    for seed in 0..100 {
        for item in stage.draw(&tasks[0], &briefs[0], &robot, &mut stream(seed)).unwrap().physics.items {
            assert!((item.start - Vec3::X * 0.27).truncate().abs().max_element() > 0.05, "{}", item.start);
        }
    }
}
