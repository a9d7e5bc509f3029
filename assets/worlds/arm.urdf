<?xml version="1.0"?>
<!-- Seven joints, laid out like a KUKA iiwa's. piqt reads only the joints and the visuals. -->
<robot name="piqt_arm">
  <material name="white"><color rgba="0.894 0.902 0.918 1"/></material>
  <material name="orange"><color rgba="0.941 0.471 0.098 1"/></material>
  <material name="black"><color rgba="0.188 0.196 0.220 1"/></material>

  <link name="link_0"/>

  <joint name="joint_1" type="revolute">
    <parent link="link_0"/><child link="link_1"/>
    <origin xyz="0 0 0.1"/><axis xyz="0 0 1"/><limit lower="-2.9671" upper="2.9671" effort="100" velocity="2"/>
  </joint>
  <link name="link_1">
    <visual><origin xyz="0 0 0.05"/><geometry><cylinder radius="0.06" length="0.3"/></geometry><material name="white"/></visual>
  </link>

  <joint name="joint_2" type="revolute">
    <parent link="link_1"/><child link="link_2"/>
    <origin xyz="0 0 0.2"/><axis xyz="0 1 0"/><limit lower="-2.0944" upper="2.0944" effort="100" velocity="2"/>
  </joint>
  <link name="link_2">
    <visual><geometry><sphere radius="0.065"/></geometry><material name="orange"/></visual>
    <visual><origin xyz="0 0 0.105"/><geometry><cylinder radius="0.045" length="0.21"/></geometry><material name="white"/></visual>
  </link>

  <joint name="joint_3" type="revolute">
    <parent link="link_2"/><child link="link_3"/>
    <origin xyz="0 0 0.21"/><axis xyz="0 0 1"/><limit lower="-2.9671" upper="2.9671" effort="100" velocity="2"/>
  </joint>
  <link name="link_3">
    <visual><origin xyz="0 0 0.105"/><geometry><cylinder radius="0.04" length="0.21"/></geometry><material name="white"/></visual>
  </link>

  <joint name="joint_4" type="revolute">
    <parent link="link_3"/><child link="link_4"/>
    <origin xyz="0 0 0.21"/><axis xyz="0 1 0"/><limit lower="-2.5307" upper="2.5307" effort="100" velocity="2"/>
  </joint>
  <link name="link_4">
    <visual><geometry><sphere radius="0.0475"/></geometry><material name="orange"/></visual>
    <visual><origin xyz="0 0 0.105"/><geometry><cylinder radius="0.033" length="0.21"/></geometry><material name="white"/></visual>
  </link>

  <joint name="joint_5" type="revolute">
    <parent link="link_4"/><child link="link_5"/>
    <origin xyz="0 0 0.21"/><axis xyz="0 0 1"/><limit lower="-2.9671" upper="2.9671" effort="100" velocity="2"/>
  </joint>
  <link name="link_5">
    <visual><origin xyz="0 0 0.105"/><geometry><cylinder radius="0.028" length="0.21"/></geometry><material name="white"/></visual>
  </link>

  <joint name="joint_6" type="revolute">
    <parent link="link_5"/><child link="link_6"/>
    <origin xyz="0 0 0.21"/><axis xyz="0 1 0"/><limit lower="-2.0944" upper="2.0944" effort="100" velocity="2"/>
  </joint>
  <link name="link_6">
    <visual><geometry><sphere radius="0.034"/></geometry><material name="orange"/></visual>
    <visual><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.024" length="0.08"/></geometry><material name="white"/></visual>
  </link>

  <joint name="joint_7" type="revolute">
    <parent link="link_6"/><child link="link_7"/>
    <origin xyz="0 0 0.08"/><axis xyz="0 0 1"/><limit lower="-3.0543" upper="3.0543" effort="100" velocity="2"/>
  </joint>
  <link name="link_7">
    <visual><origin xyz="0 0 0.015"/><geometry><cylinder radius="0.019" length="0.03"/></geometry><material name="black"/></visual>
  </link>

  <joint name="mount" type="fixed"><parent link="link_7"/><child link="flange"/><origin xyz="0 0 0.03"/></joint>
  <link name="flange"/>
</robot>
