//! The rigid-body world of one episode.

use std::sync::Arc;

use glam::Vec3;
use rapier3d::prelude::*;

use crate::gripper::Gripper;
use crate::item::Item;
use crate::motion::{Motion, TICK_SECONDS};
use crate::object::{Furniture, Object};
use crate::robot::{Hand, Tool};
use crate::solid::Part;

/// The solver takes over when the gripper comes this near anything.
const FREE_MARGIN: f32 = 0.01;
/// In m/s. Well above a fall to the floor, so only a solver that blew up gets there.
const EXPLODED: f32 = 20.0;
/// An object rests when it is slower than this, in m/s and rad/s.
const RESTING: [f32; 2] = [0.03, 1.0];
/// In rad/s². Rapier has none, and its contacts lag a lying can's roll enough to drive it on for ever.
const ROLLING_RESISTANCE: f32 = 20.0;
/// Linear and angular: in play, and while a pile settles, so that it stays a pile.
const DAMPING: [f32; 2] = [0.0, 4.0];
const SETTLING_DAMPING: [f32; 2] = [8.0, 15.0];
/// A body that has been still for this long costs nothing more.
const SLEEP_SECONDS: f32 = 0.2;
/// In kilograms. The solver lets anything much lighter than a finger slip from a sound grasp.
const LIGHTEST: f32 = 0.04;
const FURNITURE_FRICTION: f32 = 0.6;
/// Dropped objects have settled when none has moved in this many ticks, which is looked at this often.
const SETTLING_TICKS: usize = 6;
const SETTLING_LOOKS: usize = 25;

pub struct Physics {
    world: PhysicsWorld,
    gripper: Gripper,
    bodies: Vec<RigidBodyHandle>,
    /// The boxes round the furniture that rises above the work surface.
    pub walls: Vec<Aabb>,
    pub items: Vec<Item>,
    /// What the gripper is doing.
    pub motion: Motion,
}

impl Physics {
    /// The objects start asleep in their poses, and cost nothing until touched.
    pub fn new(furniture: &Furniture, objects: &[(Arc<Object>, Pose)], hand: Hand, tool: Tool) -> Self {
        let mut world = PhysicsWorld::new();
        world.integration_parameters = IntegrationParameters {
            dt: TICK_SECONDS,
            length_unit: 0.1,
            // The gripper covers up to 7.5 mm in a tick, so contacts are looked for 6 mm ahead.
            normalized_prediction_distance: 0.06,
            // Softness scales with mass, and the default would let fingers sink into light objects.
            contact_softness: SpringCoefficients::new(120.0, 10.0),
            static_contact_softness: SpringCoefficients::new(120.0, 10.0),
            max_ccd_substeps: 0,
            ..Default::default()
        };
        let mut walls = Vec::new();
        for shape in &furniture.colliders.shapes {
            let collider = collider(shape).friction(FURNITURE_FRICTION).build();
            walls.extend(Some(collider.compute_aabb()).filter(|aabb| aabb.maxs.z > 1e-3));
            world.insert_collider(collider, None);
        }
        let bodies = objects.iter().map(|(object, pose)| insert(&mut world, object, *pose)).collect();
        let gripper = Gripper::new(&mut world, hand, tool);
        // A new contact wakes a body, so a weightless tick finds those with the furniture first.
        world.gravity = Vec3::ZERO;
        world.step();
        world.gravity = Vec3::NEG_Z * 9.81;
        let items = objects.iter().map(|(object, pose)| Item::new(object.clone(), *pose)).collect();
        let mut physics = Self { world, gripper, bodies, walls, items, motion: Motion::still(tool) };
        physics.start_here();
        physics
    }

    fn start_here(&mut self) {
        for (item, &body) in self.items.iter_mut().zip(&self.bodies) {
            let body = &mut self.world.bodies[body];
            body.sleep();
            *item = Item::new(item.object.clone(), *body.position());
        }
    }

    /// Lets the objects fall, and starts the episode where they come to rest. False if they never do.
    #[must_use]
    pub fn settle(&mut self) -> bool {
        self.damp(SETTLING_DAMPING);
        for _ in 0..SETTLING_LOOKS {
            let before: Vec<_> =
                self.bodies.iter().map(|&body| *self.world.bodies[body].position()).collect();
            if !(0..SETTLING_TICKS).all(|_| self.tick()) {
                return false;
            }
            // Judged by poses, since a body in a pile can buzz without going anywhere.
            let stayed = |(&body, before): (&RigidBodyHandle, &Pose)| {
                let now = self.world.bodies[body].position();
                now.translation.distance(before.translation) < 1e-3
                    && now.rotation.angle_between(before.rotation) < 0.05
            };
            if self.bodies.iter().zip(&before).all(stayed) {
                self.damp(DAMPING);
                self.start_here();
                return true;
            }
        }
        false
    }

    fn damp(&mut self, [linear, angular]: [f32; 2]) {
        for &body in &self.bodies {
            self.world.bodies[body].set_linear_damping(linear);
            self.world.bodies[body].set_angular_damping(angular);
            self.world.wake_up(body, true);
        }
    }

    pub fn tool(&self) -> Tool {
        self.gripper.tool(&self.world)
    }

    /// Where the gripper will be when the next action takes over, if nothing stops it.
    pub fn expected_tool(&self) -> Tool {
        self.tool().carried(self.motion.pose(self.motion.tick), self.motion.to)
    }

    pub fn opening(&self) -> f32 {
        self.gripper.opening(&self.world)
    }

    pub fn gripper_parts(&self) -> [Part; 3] {
        self.gripper.parts(&self.world)
    }

    /// Goes on with the motion for this many ticks. Returns false if the simulation broke down.
    #[must_use]
    pub fn run(&mut self, ticks: usize) -> bool {
        let end = self.motion.tick + ticks;
        while self.motion.tick < end {
            let free = self.free_ticks(end);
            if free > 0 {
                self.motion.tick += free;
                let Motion { tick, .. } = self.motion;
                self.gripper.place(&mut self.world, self.motion.pose(tick - 1), self.motion.pose(tick));
            } else if self.tick() {
                self.motion.tick += 1;
            } else {
                return false;
            }
        }
        for (item, &handle) in self.items.iter_mut().zip(&self.bodies) {
            let (body, [palm, left, right]) =
                (&self.world.bodies[handle], self.gripper.presses(&self.world, handle));
            item.pose = *body.position();
            item.moving = body.linvel().length() > RESTING[0] || body.angvel().length() > RESTING[1];
            (item.touched, item.held) = (palm || left || right, left && right);
            item.was_ever_held |= item.held;
        }
        self.world.rigid_bodies().all(|(_, body)| body.linvel().length() < EXPLODED)
    }

    fn tick(&mut self) -> bool {
        let motion @ Motion { tick, .. } = self.motion;
        self.gripper.drive(&mut self.world, motion.pose(tick), motion.pose(tick + 1), motion.closing(tick));
        for &body in &self.bodies {
            if !self.world.bodies[body].is_sleeping() {
                let body = &mut self.world.bodies[body];
                body.set_angvel(
                    body.angvel().move_towards(Vec3::ZERO, ROLLING_RESISTANCE * TICK_SECONDS),
                    false,
                );
            }
        }
        self.world.step();
        self.world.quarantine().is_empty()
    }

    /// How many of the next ticks, up to `end`, need no solver: while every object sleeps, the fingers
    /// rest and nothing is near, the gripper simply follows its path.
    fn free_ticks(&self, end: usize) -> usize {
        let (motion, bodies) = (&self.motion, self.bodies.iter().map(|&body| &self.world.bodies[body]));
        let on_path = self.tool().position.distance(motion.pose(motion.tick).position) < FREE_MARGIN / 4.0;
        if !on_path || !bodies.clone().all(RigidBody::is_sleeping) {
            return 0;
        }
        let hand = &self.gripper.hand;
        let span = hand.palm.max(hand.open_fingers());
        let reach = span.truncate().length() / 2.0 + FREE_MARGIN;
        let colliders = bodies.flat_map(RigidBody::colliders);
        let mut obstacles = self.walls.clone();
        obstacles.extend(colliders.map(|&collider| self.world.colliders[collider].compute_aabb()));
        let clear = |tips: Vec3| {
            obstacles.iter().all(|obstacle| {
                let gap = tips - tips.clamp(obstacle.mins, obstacle.maxs);
                gap.z > FREE_MARGIN || gap.truncate().length() > reach
            })
        };
        let free = |&tick: &usize| {
            clear(motion.pose(tick + 1).position) && self.gripper.at_stop(&self.world, motion.closing(tick))
        };
        (motion.tick..end).take_while(free).count()
    }
}

fn collider((pose, shape): &(Pose, SharedShape)) -> ColliderBuilder {
    ColliderBuilder::new(shape.clone())
        .position(*pose)
        .collision_groups(InteractionGroups::all().with_memberships(Group::GROUP_2))
}

fn insert(world: &mut PhysicsWorld, object: &Object, pose: Pose) -> RigidBodyHandle {
    let body = world.insert_body(RigidBodyBuilder::dynamic().pose(pose).angular_damping(DAMPING[1]));
    world.bodies[body].activation_mut().time_until_sleep = SLEEP_SECONDS;
    let shapes = &object.colliders.shapes;
    let volume: f32 = shapes.iter().map(|(_, shape)| shape.mass_properties(1.0).mass()).sum();
    for shape in shapes {
        world.insert_collider(
            collider(shape).density(object.mass.max(LIGHTEST) / volume).friction(object.friction),
            Some(body),
        );
    }
    body
}

#[cfg(test)]
mod tests;
