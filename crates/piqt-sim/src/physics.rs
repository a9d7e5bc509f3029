//! The rigid-body world of one episode, advanced a control step at a time.

use glam::Vec3;
use rapier3d::prelude::*;

use crate::gripper::Gripper;
use crate::objects::Object;
use crate::robot::{ROBOT, Tool};
use crate::scene;
use crate::solid::Solid;

const STEP_SECONDS: f32 = 0.4;
const TICKS: usize = 24;
/// The arm arrives after this many ticks.
const MOVE_TICKS: usize = 16;
/// The fingers start to close only as the arm arrives, so one action can descend and grasp.
/// They open at once, so one action can also open and descend.
const CLOSE_TICK: usize = 13;
/// The solver takes over when the gripper comes this near an object.
const FREE_MARGIN: f32 = 0.01;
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
        world.integration_parameters = IntegrationParameters {
            dt: STEP_SECONDS / TICKS as f32,
            length_unit: 0.1,
            // The gripper covers up to 7.5 mm in a tick, so contacts are looked for 6 mm ahead.
            normalized_prediction_distance: 0.06,
            // Softness scales with mass, and the default would let fingers sink into light objects.
            contact_softness: SpringCoefficients::new(120.0, 10.0),
            static_contact_softness: SpringCoefficients::new(120.0, 10.0),
            max_ccd_substeps: 0,
            ..Default::default()
        };
        for solid in [scene::counter(), scene::floor()] {
            world.insert_collider(collider(&solid).friction(0.6), None);
        }
        let mut items: Vec<_> =
            objects.iter().map(|&(object, pose)| insert(&mut world, object, pose)).collect();
        let gripper = Gripper::new(&mut world, tool);
        // A new contact wakes a body, so a weightless tick finds those with the counter first.
        world.gravity = Vec3::ZERO;
        world.step();
        world.gravity = Vec3::NEG_Z * 9.81;
        for item in &mut items {
            let body = &mut world.bodies[item.body];
            body.sleep();
            item.pose = *body.position();
        }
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
        let was_closing = std::mem::replace(&mut self.closing, close);
        let closing = |tick: usize| close && (was_closing || tick >= CLOSE_TICK);

        let skipped = self.free_ticks((0..TICKS).map(|tick| (plan(tick + 1), closing(tick))));
        if skipped > 0 {
            self.gripper.place(&mut self.world, plan(skipped - 1), plan(skipped));
        }
        for tick in skipped..TICKS {
            self.gripper.drive(&mut self.world, plan(tick), plan(tick + 1), closing(tick));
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

    /// How many ticks at the start of a plan need no solver: while every object sleeps, the fingers
    /// rest and nothing is near, the gripper simply follows the plan.
    fn free_ticks(&self, plan: impl Iterator<Item = (Tool, bool)>) -> usize {
        if !self.items.iter().all(|item| self.world.bodies[item.body].is_sleeping()) {
            return 0;
        }
        let reach = ROBOT.gripper.palm.truncate().length() / 2.0 + FREE_MARGIN;
        let colliders = self.items.iter().flat_map(|item| self.world.bodies[item.body].colliders());
        let obstacles: Vec<_> =
            colliders.map(|&collider| self.world.colliders[collider].compute_aabb()).collect();
        let clear = |tips: Vec3| {
            obstacles.iter().all(|obstacle| {
                let gap = tips - tips.clamp(obstacle.mins, obstacle.maxs);
                gap.z > FREE_MARGIN || gap.truncate().length() > reach
            })
        };
        plan.take_while(|&(tool, closing)| clear(tool.position) && self.gripper.at_stop(&self.world, closing))
            .count()
    }
}

fn collider(solid: &Solid) -> ColliderBuilder {
    let (pose, shape) = solid.collider();
    ColliderBuilder::new(shape)
        .position(pose)
        .collision_groups(InteractionGroups::all().with_memberships(Group::GROUP_2))
}

fn insert(world: &mut PhysicsWorld, object: &'static Object, pose: Pose) -> Item {
    let body = world.insert_body(RigidBodyBuilder::dynamic().pose(pose).angular_damping(ANGULAR_DAMPING));
    let colliders: Vec<_> = object.colliders.iter().map(collider).collect();
    let volume: f32 = colliders.iter().map(|collider| collider.shape.mass_properties(1.0).mass()).sum();
    for collider in colliders {
        world.insert_collider(collider.density(object.mass / volume).friction(object.friction), Some(body));
    }
    Item { object, pose, held: false, body }
}

#[cfg(test)]
mod tests;
