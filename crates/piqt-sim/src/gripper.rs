//! The gripper's bodies: a palm pulled along by a capped force, and two motorised fingers.
//! Nothing but friction holds an object.

use glam::Vec3;
use rapier3d::prelude::*;

use crate::robot::{Hand, Tool};
use crate::solid::{Part, Solid};

const PALM_MASS: f32 = 0.8;
const FINGER_MASS: f32 = 0.15;
/// About every axis, for the palm and for each finger.
const INERTIA: f32 = 0.003;
const MAX_TORQUE: f32 = 1.5;
/// The share of its distance from the planned path that the palm makes up in each tick.
const CORRECTION: f32 = 0.6;
/// How far ahead of a finger its motor aims. With the grip force, this sets the motor's stiffness.
const SQUEEZE: f32 = 0.012;
/// The fingers' speed, in m/s, at which the motor's damping cancels its force.
const FINGER_SPEED: f32 = 0.45;
/// The direction along the palm's y in which each finger opens.
const SIDES: [f32; 2] = [1.0, -1.0];

/// The palm, in the tool's frame.
fn palm_solid(hand: &Hand) -> Solid {
    Solid::cuboid(hand.palm, Vec3::Z * (hand.finger.z + hand.palm.z / 2.0))
}

/// A finger in the tool's frame, when it is shut.
fn finger_solid(hand: &Hand, side: f32) -> Solid {
    let size = hand.finger;
    Solid::cuboid(size, Vec3::new(0.0, side * size.y / 2.0, size.z / 2.0))
}

struct Finger {
    side: f32,
    body: RigidBodyHandle,
    joint: ImpulseJointHandle,
}

pub struct Gripper {
    pub hand: Hand,
    palm: RigidBodyHandle,
    fingers: [Finger; 2],
}

impl Gripper {
    /// Adds an open gripper to the world.
    pub fn new(world: &mut PhysicsWorld, hand: Hand, tool: Tool) -> Self {
        let travel = hand.opening / 2.0;
        let palm = insert(world, tool.pose(), palm_solid(&hand), PALM_MASS, hand.friction);
        let fingers = SIDES.map(|side| {
            let open = tool.pose() * Pose::from_translation(Vec3::Y * side * travel);
            let body = insert(world, open, finger_solid(&hand, side), FINGER_MASS, hand.friction);
            let slide = PrismaticJointBuilder::new(Vec3::Y * side)
                .limits([0.0, travel])
                .motor_model(MotorModel::ForceBased)
                .motor_max_force(2.0 * hand.grip_force);
            Finger { side, body, joint: world.insert_impulse_joint(palm, body, slide) }
        });
        Self { hand, palm, fingers }
    }

    pub fn tool(&self, world: &PhysicsWorld) -> Tool {
        let pose = world.bodies[self.palm].position();
        Tool { position: pose.translation, yaw: (pose.rotation * Vec3::X).truncate().to_angle() }
    }

    /// The distance between the fingers.
    pub fn opening(&self, world: &PhysicsWorld) -> f32 {
        let [left, right] = self.fingers.each_ref().map(|finger| world.bodies[finger.body].translation());
        left.distance(right)
    }

    pub fn parts(&self, world: &PhysicsWorld) -> [Part; 3] {
        let part = |solid: Solid, body: RigidBodyHandle, colour| Part {
            solid: solid.placed(world.bodies[body].position()),
            colour,
        };
        let [left, right] = self
            .fingers
            .each_ref()
            .map(|finger| part(finger_solid(&self.hand, finger.side), finger.body, self.hand.finger_colour));
        [part(palm_solid(&self.hand), self.palm, self.hand.palm_colour), left, right]
    }

    /// Whether the palm and each finger press on a body.
    pub fn presses(&self, world: &PhysicsWorld, body: RigidBodyHandle) -> [bool; 3] {
        [self.palm, self.fingers[0].body, self.fingers[1].body].map(|own| {
            world.bodies[body].colliders().iter().any(|&collider| {
                world
                    .contact_pair(world.bodies[own].colliders()[0], collider)
                    .is_some_and(|pair| pair.total_impulse_magnitude() > 0.0)
            })
        })
    }

    /// Whether the fingers are already at the stop that a command drives them to.
    pub fn at_stop(&self, world: &PhysicsWorld, closing: bool) -> bool {
        (self.opening(world) - if closing { 0.0 } else { self.hand.opening }).abs() < 5e-4
    }

    /// Puts the gripper where, and as fast as, it would be after a tick from `from` to `to`.
    pub fn place(&self, world: &mut PhysicsWorld, from: Tool, to: Tool) {
        let dt = world.integration_parameters.dt;
        let half = self.opening(world) / 2.0;
        let fingers = self.fingers.iter().map(|finger| (finger.body, finger.side * half));
        for (body, slide) in fingers.chain([(self.palm, 0.0)]) {
            let [before, after] = [from, to].map(|tool| tool.pose().prepend_translation(Vec3::Y * slide));
            let body = &mut world.bodies[body];
            body.set_position(after, false);
            body.set_linvel((after.translation - before.translation) / dt, false);
            body.set_angvel(Vec3::Z * (to.yaw - from.yaw) / dt, false);
        }
    }

    /// Sets the forces for one tick, in which the plan goes from `from` to `to`.
    pub fn drive(&self, world: &mut PhysicsWorld, from: Tool, to: Tool, closing: bool) {
        let hand = &self.hand;
        let dt = world.integration_parameters.dt;
        let now = self.tool(world);
        let velocity = (to.position - from.position + CORRECTION * (from.position - now.position)) / dt;
        let spin = (to.yaw - from.yaw + CORRECTION * (from.yaw - now.yaw)) / dt;
        let palm = &mut world.bodies[self.palm];
        let force = (PALM_MASS + 2.0 * FINGER_MASS) * (velocity - palm.linvel()) / dt;
        let torque = 3.0 * INERTIA * (spin - palm.angvel().z) / dt;
        palm.reset_forces(false);
        palm.reset_torques(false);
        palm.add_force(force.clamp_length_max(hand.push_force), false);
        palm.add_torque(Vec3::Z * torque.clamp(-MAX_TORQUE, MAX_TORQUE), false);

        // Both motors aim from the fingers' mean place, which centres a grasp as a geared pair would.
        let aim = self.opening(world) / 2.0 + if closing { -SQUEEZE } else { SQUEEZE };
        let (stiffness, damping) = (hand.grip_force / SQUEEZE, hand.grip_force / FINGER_SPEED);
        for finger in &self.fingers {
            let joint = world.impulse_joints.get_mut(finger.joint, false).expect("joints are never removed");
            joint.data.set_motor_position(JointAxis::LinX, aim, stiffness, damping);
        }
    }
}

/// The arm carries the gripper's weight and keeps it upright, so its bodies neither fall nor tilt.
fn insert(world: &mut PhysicsWorld, pose: Pose, solid: Solid, mass: f32, friction: f32) -> RigidBodyHandle {
    let body = RigidBodyBuilder::dynamic()
        .pose(pose)
        .gravity_scale(0.0)
        .can_sleep(false)
        // With two axes locked, rapier's gyroscopic term is not finite.
        .gyroscopic_forces_enabled(false)
        .enabled_rotations(false, false, true)
        .additional_mass_properties(MassProperties::new(Vec3::ZERO, mass, Vec3::splat(INERTIA)));
    let (offset, shape) = solid.collider().expect("a box has a volume");
    let collider = ColliderBuilder::new(shape)
        .position(offset)
        .density(0.0)
        .friction(friction)
        .friction_combine_rule(CoefficientCombineRule::Multiply)
        // The gripper's own parts never collide.
        .collision_groups(
            InteractionGroups::all().with_memberships(Group::GROUP_1).with_filter(!Group::GROUP_1),
        );
    world.insert(body, collider).0
}
