//! An arm from a URDF: the chain of joints from its root to its flange, and the links' visuals.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use glam::{DVec3, Vec3};
use piqt_core::in_range;
use rapier3d::prelude::Pose;
use urdf_rs::{Geometry, JointType, Robot, Visual};

use super::files::{Files, Source};
use super::meshes::read_mesh;
use super::parts::{self, PLAIN, primitive};
use super::unknown;
use crate::arm::{Arm, Joint};
use crate::solid::{Part, Shape};

const MAX_JOINTS: usize = 32;

/// The arm with its tip at the flange and no resting posture yet.
pub fn read(files: &Files, source: &Source, flange: Option<&str>) -> Result<Arm> {
    let text = files.text(source)?;
    let build = || {
        let mut uncommented = text.split("-->").filter_map(|piece| piece.split("<!--").next());
        ensure!(
            !uncommented.any(|piece| piece.contains("<xacro:")),
            "it is a xacro file; expand it with `xacro` first"
        );
        let robot = urdf_rs::read_from_string(&text)?;
        let (first, chain) = chain(&robot, flange)?;
        let parts = |name: &str, frame: Pose| -> Result<Vec<Part>> {
            let link = robot.links.iter().find(|link| link.name == name);
            let link = link.with_context(|| format!("a joint names the link `{name}`, which is missing"))?;
            let parts =
                link.visual.iter().map(|visual| Ok(part(&robot, visual, source, files)?.placed(&frame)));
            parts.collect::<Result<_>>().with_context(|| format!("link `{name}`"))
        };
        // A fixed joint's link is part of the link before. `tip` is the frame so far in that link.
        let mut arm = Arm {
            base: parts(first, Pose::IDENTITY)?,
            joints: Vec::new(),
            tip: Pose::IDENTITY,
            rest: Vec::new(),
        };
        for written in chain {
            arm.tip *= pose(&written.origin);
            if written.joint_type != JointType::Fixed {
                let origin = std::mem::replace(&mut arm.tip, Pose::IDENTITY);
                arm.joints.push(joint(written, origin).with_context(|| format!("joint `{}`", written.name))?);
            }
            let owner = arm.joints.last_mut().map_or(&mut arm.base, |joint| &mut joint.parts);
            owner.extend(parts(&written.child.link, arm.tip)?);
        }
        in_range("the number of moving joints", arm.joints.len(), 1..=MAX_JOINTS)?;
        Ok(arm)
    };
    build().with_context(|| format!("cannot use {source}"))
}

/// The root link, and the joints from it to the flange.
fn chain<'a>(robot: &'a Robot, flange: Option<&'a str>) -> Result<(&'a str, Vec<&'a urdf_rs::Joint>)> {
    let links = || robot.links.iter().map(|link| link.name.as_str());
    let parents: BTreeSet<_> = robot.joints.iter().map(|joint| joint.parent.link.as_str()).collect();
    let ends: Vec<_> = links().filter(|link| !parents.contains(link)).collect();
    let mut link = match (flange, &ends[..]) {
        (Some(flange), _) => links()
            .find(|link| *link == flange)
            .ok_or_else(|| anyhow!("arm.flange: {}", unknown("link", flange, links())))?,
        (None, [only]) => only,
        (None, _) => bail!(
            "it has {} ends, so set arm.flange to the link that carries the gripper, one of {}",
            ends.len(),
            links().take(64).collect::<Vec<_>>().join(", ")
        ),
    };
    let mut by_child: BTreeMap<_, _> =
        robot.joints.iter().map(|joint| (joint.child.link.as_str(), joint)).collect();
    let mut chain = Vec::new();
    while let Some(joint) = by_child.remove(link) {
        chain.push(joint);
        link = &joint.parent.link;
    }
    ensure!(chain.iter().all(|joint| joint.child.link != link), "its joints form a loop at `{link}`");
    chain.reverse();
    Ok((link, chain))
}

fn joint(written: &urdf_rs::Joint, origin: Pose) -> Result<Joint> {
    ensure!(
        written.mimic.is_none(),
        "it mimics another joint, which piqt cannot solve for; set arm.flange before it"
    );
    let limits = match written.joint_type {
        JointType::Continuous => [f32::NEG_INFINITY, f32::INFINITY],
        JointType::Revolute | JointType::Prismatic => {
            [written.limit.lower as f32, written.limit.upper as f32]
        }
        ref other => bail!("it is {other:?}, but must be revolute, continuous, prismatic or fixed"),
    };
    ensure!(limits[0] < limits[1], "it needs a <limit> whose `lower` is below its `upper`");
    let axis = vector(written.axis.xyz).try_normalize().context("its <axis> has no direction")?;
    Ok(Joint { origin, axis, slides: written.joint_type == JointType::Prismatic, limits, parts: Vec::new() })
}

fn part(robot: &Robot, visual: &Visual, urdf: &Source, files: &Files) -> Result<Part> {
    // A frame that is not meant to be seen often has a visual of no size.
    let primitive =
        |shape, size: Vec3| primitive(shape, size.map(|side| if side == 0.0 { 1e-4 } else { side }));
    let round = |shape, radius: f64, length: f64| {
        primitive(shape, DVec3::new(2.0 * radius, 2.0 * radius, length).as_vec3())
    };
    let solid = match &visual.geometry {
        Geometry::Box { size } => primitive(Shape::Box, vector(*size)),
        Geometry::Sphere { radius } => round(Shape::Ellipsoid, *radius, 2.0 * radius),
        Geometry::Cylinder { radius, length } => round(Shape::Cylinder, *radius, *length),
        Geometry::Capsule { radius, length } => round(Shape::Cylinder, *radius, length + radius),
        Geometry::Mesh { filename, scale } => {
            read_mesh(files, &locate(urdf, filename), scale.map_or(Vec3::ONE, vector))
        }
    }?;
    // A material is given in place, or by name.
    let named = |name: &String| {
        robot
            .links
            .iter()
            .flat_map(|link| &link.visual)
            .flat_map(|visual| &visual.material)
            .chain(&robot.materials)
            .filter(|material| material.name == *name)
            .find_map(|material| material.color.clone())
    };
    let colour = visual
        .material
        .as_ref()
        .and_then(|material| material.color.clone().or_else(|| named(&material.name)));
    let colour =
        colour.map_or(PLAIN, |colour| [0, 1, 2].map(|channel| (255.0 * colour.rgba[channel]).round() as u8));
    Ok(Part { solid: solid.placed(&pose(&visual.origin)), colour })
}

/// A `package://` is the nearest folder above the URDF that has the file, under the package's name or not.
fn locate(urdf: &Source, filename: &str) -> Source {
    let Some(path) = filename.strip_prefix("package://") else {
        return urdf.beside(filename.strip_prefix("file://").unwrap_or(filename));
    };
    let inside = path.split_once('/').map_or(path, |(_, inside)| inside);
    let mut places =
        urdf.path().ancestors().skip(1).flat_map(|folder| [folder.join(path), folder.join(inside)]);
    places.find(|place| place.is_file()).map_or_else(|| urdf.beside(inside), Source::File)
}

fn vector(written: urdf_rs::Vec3) -> Vec3 {
    DVec3::from(written.0).as_vec3()
}

fn pose(written: &urdf_rs::Pose) -> Pose {
    parts::pose(vector(written.xyz), vector(written.rpy))
}
