//! The triangles of an OBJ, STL or COLLADA file. Its materials are not read.

use std::borrow::Cow;
use std::panic::catch_unwind;

use anyhow::{Context, Result, anyhow, bail, ensure};
use glam::Vec3;
use mesh_loader::{Loader, Mesh};

use super::files::{Files, Source};
use crate::mesh;
use crate::solid::Solid;

pub fn read_mesh(files: &Files, source: &Source, scale: Vec3) -> Result<Solid> {
    let bytes = files.mesh(source)?;
    let read = || {
        let kind = source.path().extension().unwrap_or_default().to_ascii_lowercase();
        let whole = Mesh::merge(parse(&bytes, &kind.to_string_lossy())?);
        let vertices: Vec<_> = whole.vertices.into_iter().map(|vertex| Vec3::from(vertex) * scale).collect();
        ensure!(!whole.faces.is_empty(), "it has no faces; export it as a triangle mesh");
        let sound = |&index: &u32| vertices.get(index as usize).is_some_and(|vertex| vertex.length() < 1e9);
        ensure!(whole.faces.iter().flatten().all(sound), "a face has a vertex that is missing or not finite");
        Ok(mesh::solid(&vertices, &whole.faces))
    };
    read().with_context(|| format!("cannot use the mesh {source}"))
}

fn parse(bytes: &[u8], kind: &str) -> Result<Vec<Mesh>> {
    ensure!(!bytes.starts_with(b"version https://git-lfs"), "it is a Git LFS pointer; run `git lfs pull`");
    let bytes: Cow<[u8]> = match kind {
        // The parser takes a text STL for a binary one unless its name is ASCII. A binary one always has a zero.
        "stl" if !bytes.contains(&0) => {
            let ascii = bytes.iter().filter(|byte| byte.is_ascii()).map(|&byte| char::from(byte));
            String::from_iter(ascii).replace("solid", "solid ").into_bytes().into()
        }
        "stl" | "obj" | "dae" => bytes.into(),
        _ => bail!("its name must end in .obj, .stl or .dae; export it as one of those"),
    };
    let name = format!("mesh.{kind}");
    // The COLLADA parser does not check its indices.
    let scene =
        catch_unwind(|| Loader::default().load_from_slice_with_reader(&bytes, &name, |_| Ok(Vec::new())));
    let meshes = scene.map_err(|_| anyhow!("a face names a vertex or a normal that is missing"))??.meshes;
    if kind == "dae" {
        // The parser keeps one copy of each geometry.
        let text = String::from_utf8_lossy(&bytes);
        ensure!(
            !text.contains("<instance_node") && text.matches("<instance_geometry").count() <= meshes.len(),
            "it places parts as instances, which piqt cannot read; export it as OBJ or STL"
        );
    }
    Ok(meshes)
}
