//! The rigid-body world of one episode, advanced a control step at a time.

use glam::Vec3;
use rapier3d::prelude::*;

use crate::gripper::Gripper;
use crate::objects::Object;
use crate::robot::Tool;
use crate::scene;
use crate::solid::Solid;

const STEP_SECONDS: f32 = 0.4;
const TICKS: usize = 24;
/// The arm arrives after this many ticks.
const MOVE_TICKS: usize = 16;
/// The fingers start to close only as the arm arrives, so one action can descend and grasp.
/// They open at once, so one action can also open and descend.
const CLOSE_TICK: usize = 13;
/// In m/s. Well above a fall to the floor, so only a solver that blew up gets there.
const EXPLODED: f32 = 20.0;
/// Stands in for rolling resistance, without which fruit would roll for ever.
const ANGULAR_DAMPING: f32 = 4.0;

/// An object in the world.
pub struct Item {
    pub object: &'static Object,
    pub pose: Pose,
    /// Whether both fingers press on it.
    pub held: bool,
    body: RigidBodyHandle,
}

impl Item {
    /// The part that a gripper should hold, in the world's frame.
    pub fn main_body(&self) -> Solid {
        self.object.colliders[0].placed(&self.pose)
    }

    /// How far the main body's centre is above where it stood.
    pub fn rise(&self) -> f32 {
        self.main_body().pose.translation.z - self.object.colliders[0].pose.translation.z
    }

    /// The height of the highest point.
    pub fn top(&self) -> f32 {
        let solids = self.object.colliders.iter().map(|solid| solid.placed(&self.pose));
        solids.map(|solid| solid.pose.translation.z + solid.reach(Vec3::Z)).fold(f32::MIN, f32::max)
    }
}

pub struct Physics {
    world: PhysicsWorld,
    gripper: Gripper,
    pub items: Vec<Item>,
    /// The last command to the fingers.
    pub closing: bool,
}

impl Physics {
    /// The objects must be at rest in their poses: they start asleep, and cost nothing until touched.
    pub fn new(objects: &[(&'static Object, Pose)], tool: Tool) -> Self {
        let mut world = PhysicsWorld::new();
        world.gravity = Vec3::NEG_Z * 9.81;
        world.integration_parameters = IntegrationParameters {
            dt: STEP_SECONDS / TICKS as f32,
            length_unit: 0.1,
            normalized_prediction_distance: 0.06,
            contact_softness: SpringCoefficients::new(120.0, 10.0),
            static_contact_softness: SpringCoefficients::new(120.0, 10.0),
            max_ccd_substeps: 0,
            ..Default::default()
        };
        for solid in [scene::counter(), scene::floor()] {
            world.insert_collider(collider(&solid).friction(0.6), None);
        }
        let items = objects.iter().map(|&(object, pose)| insert(&mut world, object, pose)).collect();
        let gripper = Gripper::new(&mut world, tool);
        Self { world, gripper, items, closing: false }
    }

    pub fn tool(&self) -> Tool {
        self.gripper.tool(&self.world)
    }

    pub fn opening(&self) -> f32 {
        self.gripper.opening(&self.world)
    }

    pub fn fingers(&self) -> [Solid; 2] {
        self.gripper.finger_solids(&self.world)
    }

    /// Runs one control step towards `goal`. Returns false if the simulation broke down.
    #[must_use]
    pub fn advance(&mut self, goal: Tool, close: bool) -> bool {
        let start = self.tool();
        let plan = |tick: usize| {
            let time = (tick as f32 / MOVE_TICKS as f32).min(1.0);
            start.lerp(goal, time * time * (3.0 - 2.0 * time))
        };
        for tick in 0..TICKS {
            self.closing = close && (self.closing || tick >= CLOSE_TICK);
            self.gripper.drive(&mut self.world, plan(tick), plan(tick + 1), self.closing);
            self.world.step();
            if !self.world.quarantine().is_empty() {
                return false;
            }
        }
        for item in &mut self.items {
            item.pose = *self.world.bodies[item.body].position();
            item.held = self.gripper.holds(&self.world, item.body);
        }
        self.world.rigid_bodies().all(|(_, body)| body.linvel().length() < EXPLODED)
    }
}

fn collider(solid: &Solid) -> ColliderBuilder {
    let (pose, shape) = solid.collider();
    ColliderBuilder::new(shape)
        .position(pose)
        .collision_groups(InteractionGroups::all().with_memberships(Group::GROUP_2))
}

fn insert(world: &mut PhysicsWorld, object: &'static Object, pose: Pose) -> Item {
    let body = world
        .insert_body(RigidBodyBuilder::dynamic().pose(pose).angular_damping(ANGULAR_DAMPING).sleeping(true));
    let colliders: Vec<_> = object.colliders.iter().map(collider).collect();
    let volume: f32 = colliders.iter().map(|collider| collider.shape.mass_properties(1.0).mass()).sum();
    for collider in colliders {
        world.insert_collider(collider.density(object.mass / volume).friction(object.friction), Some(body));
    }
    Item { object, pose, held: false, body }
}
