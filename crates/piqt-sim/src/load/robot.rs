//! The `[arm]`, `[gripper]`, `[workspace]` and `[camera]` tables.

use anyhow::{Result, ensure};
use glam::Vec3;
use piqt_core::in_range;
use serde::Deserialize;

use super::document::Document;
use super::fit::fit;
use super::urdf;
use crate::arm::Arm;
use crate::robot::{Hand, Mount, Robot, Tool, Workspace};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenArm {
    urdf: String,
    /// The link that the gripper is mounted on, along its z.
    flange: Option<String>,
    /// Where the URDF's root is.
    at: Option<Vec3>,
    /// In degrees, or for a sliding joint in metres.
    rest: Option<Vec<f32>>,
}

pub fn read(document: &Document) -> Result<Robot> {
    let (hand, workspace, camera) =
        (document.require("gripper")?, document.require("workspace")?, document.require("camera")?);
    check_hand(document, &hand)?;
    check_workspace(document, &workspace)?;
    check_camera(document, &camera)?;
    Ok(Robot { arm: arm(document, &hand, &workspace)?, hand, workspace, camera })
}

fn arm(document: &Document, hand: &Hand, space: &Workspace) -> Result<Arm> {
    let WrittenArm { urdf, flange, at, rest } = document.require("arm")?;
    let key = ["arm", "urdf"];
    let source = document.source(&key).beside(&urdf);
    let mut arm = document.within(&key, || urdf::read(&document.files, &source, flange.as_deref()))?;
    arm.tip = arm.tip.prepend_translation(Vec3::Z * (hand.palm.z + hand.finger.z));
    let values = |rest: Vec<f32>| {
        let count = arm.joints.len();
        ensure!(
            rest.len() == count,
            "it has {} values and the arm has {count} joints; or remove it",
            rest.len()
        );
        let values = rest.iter().zip(&arm.joints).map(|(&value, joint)| {
            let unit = if joint.slides { 1.0 } else { 1_f32.to_radians() };
            Ok(in_range("a value", value, joint.limits[0] / unit..=joint.limits[1] / unit)? * unit)
        });
        values.collect()
    };
    let arm = fit(&arm, space, at, document.within(&["arm", "rest"], || rest.map(values).transpose())?);
    document.within(&key, || reaches(&arm, space.home, "workspace.home"))?;
    Ok(arm)
}

pub fn reaches(arm: &Arm, position: Vec3, what: &str) -> Result<()> {
    ensure!(
        arm.solve(Tool { position, yaw: 0.0 }).reached,
        "the arm cannot point the gripper down at {what}, {position:.2} from the base; bring workspace.home and \
         scene.areas closer together, move the arm with arm.at, or check that arm.flange is its last link"
    );
    Ok(())
}

fn check_hand(document: &Document, hand: &Hand) -> Result<()> {
    let lengths = |key, size: Vec3| size.to_array().map(|length| (key, length, 0.002..=0.5));
    let others = [
        ("opening", hand.opening, 0.01..=0.5),
        ("friction", hand.friction, 0.0..=5.0),
        ("grip_force", hand.grip_force, 0.1..=200.0),
        ("push_force", hand.push_force, 1.0..=500.0),
    ];
    for (key, value, range) in
        [lengths("finger", hand.finger), lengths("palm", hand.palm)].into_iter().flatten().chain(others)
    {
        document.within(&["gripper", key], || in_range("a value", value, range))?;
    }
    Ok(())
}

fn check_workspace(document: &Document, space: &Workspace) -> Result<()> {
    let Workspace { low, high, home, yaw } = *space;
    document.within(&["workspace", "yaw"], || in_range("it", yaw.to_degrees(), 1.0..=170.0))?;
    document.within(&["workspace", "low"], || {
        ensure!(
            low.cmplt(high).all() && (high - low).is_finite(),
            "it must be below workspace.high along every axis"
        );
        in_range("its height over the surface", low.z, 0.001..=10.0)
    })?;
    document.within(&["workspace", "home"], || {
        ensure!(home.clamp(low, high) == home, "it must lie between workspace.low and workspace.high");
        Ok(())
    })
}

fn check_camera(document: &Document, camera: &Mount) -> Result<()> {
    document.within(&["camera", "field_of_view"], || {
        in_range("it", camera.field_of_view.to_degrees(), 1.0..=150.0)
    })?;
    document.within(&["camera"], || {
        let sideways = (camera.target - camera.eye).cross(camera.up).try_normalize();
        ensure!(
            sideways.is_some(),
            "`eye` and `target` must differ, and `up` must point across the line between them"
        );
        Ok(())
    })
}
