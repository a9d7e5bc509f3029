//! What the robot's camera sees of an episode.

use glam::{Vec2, Vec3};
use rapier3d::prelude::Pose;

use crate::experiment::Experiment;
use crate::item::Item;
use crate::look::Appearance;
use crate::render::{Camera, Canvas, Material};
use crate::robot::{Mount, Robot};
use crate::scene::Scene;
use crate::solid::{Part, Solid};

/// The lamp is this far from the middle of the view, and casts shadows this far round that.
const LAMP_DISTANCE: f32 = 8.0;
const LAMP_REACH: f32 = 0.6;
const MAX_LAMP_PIXELS: usize = 1024;

pub struct View {
    size: [usize; 2],
    camera: Camera,
    look: Appearance,
    /// The pose of each object that has not moved yet, and so is part of the backdrop.
    unmoved: Vec<Option<Pose>>,
    layers: Layers,
}

/// The pictures' memory, which one episode hands on to the next.
#[derive(Default)]
pub struct Layers {
    furniture: Canvas,
    /// The furniture and the objects that have not moved.
    backdrop: Canvas,
    frame: Canvas,
    /// The objects and the arm as the lamp sees them.
    lamp: Canvas,
}

impl View {
    pub fn new(
        size: [usize; 2],
        experiment: &Experiment,
        scene: &Scene,
        look: Appearance,
        mut layers: Layers,
    ) -> Self {
        let camera = Camera::new(&look.mount, scene.base, size);
        let base = Pose::from_translation(scene.base);
        let furniture = experiment.stage.furniture.parts.iter().cloned();
        let furniture =
            furniture.zip(std::iter::once(&look.surface).chain(std::iter::repeat(&look.furniture)));
        let arm = experiment.robot.arm.base.iter().map(|part| (part.placed(&base), &look.robot));
        layers.furniture.clear(size, look.floor.to_array().map(|level| level as u8));
        for (part, material) in furniture.chain(arm) {
            layers.furniture.draw(&camera, &look.light, &part, material);
        }
        let unmoved = scene.physics.items.iter().map(|item| Some(item.pose)).collect();
        let mut view = Self { size, camera, look, unmoved, layers };
        view.paint_backdrop(scene);
        view
    }

    pub fn into_layers(self) -> Layers {
        self.layers
    }

    /// The top left and bottom right of the solids' bounding box in the image, from 0 to 1.
    pub fn bounds(&self, solids: impl IntoIterator<Item = Solid>) -> [Vec2; 2] {
        self.camera.box_round(solids.into_iter())
    }

    /// That box's centre.
    pub fn locate(&self, solids: impl IntoIterator<Item = Solid>) -> Vec2 {
        let [low, high] = self.bounds(solids);
        low.midpoint(high)
    }

    /// Whether the last frame has the solid's centre in it, with nothing well in front.
    pub fn shows(&self, solid: &Solid) -> bool {
        let behind = self.layers.frame.behind(&self.camera, solid.pose.translation);
        behind.is_some_and(|behind| behind < 2.0 * solid.half.length())
    }

    /// The frame's `number` decides a sensor's noise.
    pub fn render(&mut self, robot: &Robot, scene: &Scene, number: u64) -> Vec<u8> {
        let mut stale = false;
        for (unmoved, item) in self.unmoved.iter_mut().zip(&scene.physics.items) {
            stale |= unmoved.take_if(|pose| *pose != item.pose).is_some();
        }
        if stale {
            self.paint_backdrop(scene);
        }
        let (Layers { backdrop, frame, lamp, .. }, look) = (&mut self.layers, &self.look);
        frame.copy_from(backdrop);
        let arm = Vec::from_iter(moving_parts(robot, scene));
        let moved = item_parts(scene, look, |index| self.unmoved[index].is_none());
        for (part, material) in moved.chain(arm.iter().map(|part| (part.clone(), &look.robot))) {
            frame.draw(&self.camera, &look.light, &part, material);
        }
        if look.shadow > 0.0 {
            let (target, size) = (look.mount.target, [self.size[0].min(MAX_LAMP_PIXELS); 2]);
            let (eye, field_of_view) =
                (target + LAMP_DISTANCE * look.light.towards, 2.0 * LAMP_REACH / LAMP_DISTANCE);
            let from = Camera::new(&Mount { eye, target, up: Vec3::X, field_of_view }, scene.base, size);
            lamp.clear(size, [0; 3]);
            for part in scene.physics.items.iter().flat_map(Item::parts).chain(arm) {
                lamp.draw(&from, &look.light, &part, &Material::PLAIN);
            }
            frame.darken(&self.camera, lamp, &from, look.shadow);
        }
        match &look.sensor {
            Some(sensor) => sensor.record(frame.image(), self.size, number),
            None => frame.image(),
        }
    }

    fn paint_backdrop(&mut self, scene: &Scene) {
        let Layers { furniture, backdrop, .. } = &mut self.layers;
        backdrop.copy_from(furniture);
        for (part, material) in item_parts(scene, &self.look, |index| self.unmoved[index].is_some()) {
            backdrop.draw(&self.camera, &self.look.light, &part, material);
        }
    }
}

/// Those of the objects whose indices are `wanted`.
fn item_parts<'a>(
    scene: &'a Scene,
    look: &'a Appearance,
    wanted: impl Fn(usize) -> bool,
) -> impl Iterator<Item = (Part, &'a Material)> {
    let items =
        scene.physics.items.iter().zip(&look.items).enumerate().filter(move |(index, _)| wanted(*index));
    items.flat_map(|(_, (item, material))| item.parts().map(move |part| (part, material)))
}

/// The gripper where physics has it, and the arm in the posture that puts it there.
fn moving_parts(robot: &Robot, Scene { physics, base, .. }: &Scene) -> impl Iterator<Item = Part> {
    let links = robot.arm.solve(physics.tool().shifted(-*base)).links;
    let arm = robot.arm.joints.iter().zip(links).flat_map(move |(joint, link)| {
        joint.parts.iter().map(move |part| part.placed(&link.append_translation(*base)))
    });
    arm.chain(physics.gripper_parts())
}
