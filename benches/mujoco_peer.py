#!/usr/bin/env python3
"""The simulator's baseline: a kitchen-like scene in MuJoCo, beside piqt's own figures.

    pip install mujoco; apt-get install libosmesa6
    cargo xtask bench-sim --json | MUJOCO_GL=osmesa python benches/mujoco_peer.py

A control step is 0.4 s of physics at 120 Hz and a 64 x 64 frame. The scene errs in MuJoCo's favour: it has no arm,
four one-piece objects, coarse meshes, no anti-aliasing, and the same layout every time.
"""

import json
import sys
import time

import mujoco

TICKS = 48
WORLD = """
<mujoco>
  <option timestep="0.0083333" integrator="implicitfast"/>
  <visual><quality offsamples="0" shadowsize="0" numslices="12" numstacks="4" numquads="1"/></visual>
  <default><geom density="400"/><position kp="600"/></default>
  <worldbody>
    <light pos="0 0 2"/>
    <geom type="plane" size="1 1 0.1"/>
    <body pos="0 0 0.061"><freejoint/><geom type="cylinder" size="0.033 0.061"/></body>
    <body pos="0.15 0.1 0.037"><freejoint/><geom type="sphere" size="0.037"/></body>
    <body pos="-0.15 0.1 0.009"><freejoint/><geom type="box" size="0.048 0.023 0.009"/></body>
    <body pos="0.1 -0.15 0.017"><freejoint/><geom type="box" size="0.052 0.033 0.017"/></body>
    <body pos="0 0 0.3" gravcomp="1">
      <joint name="lift" type="slide" damping="150"/>
      <geom type="box" size="0.02 0.07 0.015" mass="2"/>
      <body pos="0 0.065 -0.065">
        <joint name="left" type="slide" axis="0 -1 0" damping="60"/>
        <geom type="box" size="0.02 0.005 0.05" mass="0.15"/>
      </body>
      <body pos="0 -0.065 -0.065">
        <joint name="right" type="slide" axis="0 1 0" damping="60"/>
        <geom type="box" size="0.02 0.005 0.05" mass="0.15"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="lift" kp="2000"/><position joint="left"/><position joint="right"/></actuator>
</mujoco>"""


def steps_per_cpu_second() -> float:
    """Comes down on the can, closes on it and lifts it, over and over."""
    model = mujoco.MjModel.from_xml_string(WORLD)
    data, steps = mujoco.MjData(model), 0
    with mujoco.Renderer(model, 64, 64) as camera:
        start = time.process_time()
        while (seconds := time.process_time() - start) < 2:
            mujoco.mj_resetData(model, data)
            for step, height in enumerate([0, -0.07, -0.14, -0.14, -0.07, 0, 0, 0]):
                data.ctrl[0], data.ctrl[1:] = height, 0.06 * (step >= 3)
                mujoco.mj_step(model, data, TICKS)
                camera.update_scene(data)
                camera.render()
                steps += 1
    return steps / seconds


def main() -> None:
    cases = json.load(sys.stdin)["cases"]
    peer = steps_per_cpu_second()
    print(f"{'MuJoCo':<20} {peer:6.0f} steps per CPU-second")
    for case in cases:
        print(f"{case['name']:<20} {case['steps_per_cpu_second']:6.0f} {case['steps_per_cpu_second'] / peer:5.1f}x")


if __name__ == "__main__":
    main()
