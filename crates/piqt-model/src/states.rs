//! Batches of a network's input, in host memory and on a device.

use std::sync::Arc;

use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::Spec;
use piqt_kernels::{Map, Pixels};

/// A batch of equal images.
#[derive(Clone)]
pub struct HostImages {
    /// Image after image, channels last.
    pub bytes: Arc<Vec<u8>>,
    /// The size of each.
    pub map: Map,
}

/// What tells each row its task, and stays the same through an episode.
#[derive(Clone)]
pub struct HostTasks {
    /// The first frame with any overlay, if there is a context tower.
    pub overlays: Option<HostImages>,
    /// A row each, if sentences tell the tasks.
    pub embeddings: Vec<f32>,
}

/// What changes from step to step.
#[derive(Clone)]
pub struct HostStates {
    /// The cropped frames, if there is a camera.
    pub images: Option<HostImages>,
    /// Any cuts round the gripper and the markers.
    pub closeups: Option<HostImages>,
    /// A row each, unless an overlay shows them.
    pub markers: Vec<f32>,
    /// A row each, if frames are stacked: the earlier states.
    pub past: Vec<f32>,
    /// A row each: the state, the lowest safe action and the highest.
    pub state_and_bounds: Vec<f32>,
}

/// [`HostTasks`] on a device.
#[derive(Clone, Default)]
pub struct Tasks {
    overlays: Option<Pixels>,
    embeddings: Option<Tensor<2>>,
}

/// A batch of observations with their tasks, on a device.
#[derive(Clone)]
pub struct States {
    /// One batch for each tower that reads pixels.
    pub images: Vec<Pixels>,
    /// What joins the towers' outputs: any markers, then any earlier states.
    pub vectors: Vec<Tensor<2>>,
    /// A row each, if sentences tell the tasks.
    pub embeddings: Option<Tensor<2>>,
    /// `[batch, state_dim]`
    pub state: Tensor<2>,
    /// `[batch, state_dim + 2 * action_dim]`
    pub state_and_bounds: Tensor<2>,
}

impl HostImages {
    fn upload(&self, device: &Device) -> Pixels {
        Pixels::upload(self.bytes.clone(), self.map.batch(self.bytes.len() / self.map.values()), device)
    }
}

impl HostTasks {
    /// Puts `rows` tasks on `device`.
    pub fn upload(self, rows: usize, device: &Device) -> Tasks {
        Tasks {
            overlays: self.overlays.map(|images| images.upload(device)),
            embeddings: unless_empty(self.embeddings, rows, device),
        }
    }
}

impl HostStates {
    /// Puts the states on `device`, beside tasks that are there already.
    pub fn upload(self, tasks: &Tasks, spec: &Spec, device: &Device) -> States {
        let state_and_bounds = matrix(self.state_and_bounds, spec.state_dim + 2 * spec.action_dim, device);
        let rows = state_and_bounds.dims()[0];
        let closeups = self.closeups.map(|images| images.upload(device));
        States {
            images: (self.images.map(|images| images.upload(device)).into_iter())
                .chain(tasks.overlays.clone())
                .chain(closeups)
                .collect(),
            vectors: [self.markers, self.past]
                .into_iter()
                .filter_map(|values| unless_empty(values, rows, device))
                .collect(),
            embeddings: tasks.embeddings.clone(),
            state: state_and_bounds.clone().narrow(1, 0, spec.state_dim),
            state_and_bounds,
        }
    }
}

/// Uploads row-major `values` as a matrix with this many rows, if there are any.
pub fn unless_empty(values: Vec<f32>, rows: usize, device: &Device) -> Option<Tensor<2>> {
    let columns = values.len().checked_div(rows).filter(|&columns| columns > 0)?;
    Some(matrix(values, columns, device))
}

/// Uploads row-major `values` as a matrix with this many columns.
pub fn matrix(values: Vec<f32>, columns: usize, device: &Device) -> Tensor<2> {
    let rows = values.len() / columns;
    Tensor::from_data(TensorData::new(values, [rows, columns]), device)
}
