<?xml version="1.0"?>
<robot name="six_joints">
  <material name="blue"><color rgba="0.35 0.55 0.85 1"/></material>
  <link name="link_0"/>

  <joint name="joint_1" type="revolute">
    <parent link="link_0"/><child link="link_1"/>
    <origin xyz="0 0 0.12"/><axis xyz="0 0 1"/><limit lower="-2.8" upper="2.8" effort="100" velocity="2"/>
  </joint>
  <link name="link_1">
    <visual><origin xyz="0 0 0.08"/><geometry><cylinder radius="0.05" length="0.16"/></geometry><material name="blue"/></visual>
  </link>

  <joint name="joint_2" type="revolute">
    <parent link="link_1"/><child link="link_2"/>
    <origin xyz="0 0 0.16"/><axis xyz="0 1 0"/><limit lower="-2.8" upper="2.8" effort="100" velocity="2"/>
  </joint>
  <link name="link_2">
    <visual><origin xyz="0 0 0.24"/><geometry><cylinder radius="0.04" length="0.48"/></geometry><material name="blue"/></visual>
  </link>

  <joint name="joint_3" type="revolute">
    <parent link="link_2"/><child link="link_3"/>
    <origin xyz="0 0 0.48"/><axis xyz="0 1 0"/><limit lower="-2.8" upper="2.8" effort="100" velocity="2"/>
  </joint>
  <link name="link_3">
    <visual><origin xyz="0 0 0.11"/><geometry><cylinder radius="0.033" length="0.22"/></geometry><material name="blue"/></visual>
  </link>

  <joint name="joint_4" type="revolute">
    <parent link="link_3"/><child link="link_4"/>
    <origin xyz="0 0 0.22"/><axis xyz="0 0 1"/><limit lower="-2.8" upper="2.8" effort="100" velocity="2"/>
  </joint>
  <link name="link_4">
    <visual><origin xyz="0 0 0.11"/><geometry><cylinder radius="0.028" length="0.22"/></geometry><material name="blue"/></visual>
  </link>

  <joint name="joint_5" type="revolute">
    <parent link="link_4"/><child link="link_5"/>
    <origin xyz="0 0 0.22"/><axis xyz="0 1 0"/><limit lower="-2.8" upper="2.8" effort="100" velocity="2"/>
  </joint>
  <link name="link_5">
    <visual><origin xyz="0 0 0.035"/><geometry><cylinder radius="0.024" length="0.07"/></geometry><material name="blue"/></visual>
  </link>

  <joint name="joint_6" type="continuous">
    <parent link="link_5"/><child link="link_6"/>
    <origin xyz="0 0 0.07"/><axis xyz="0 0 1"/>
  </joint>
  <link name="link_6"/>
</robot>
