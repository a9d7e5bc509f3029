//! OWL-ViT: a vision transformer, each of whose patches proposes a box and scores it against each phrase.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::tensor::activation::{elu, gelu, sigmoid};
use burn::tensor::{Device, Tensor, TensorData};
use piqt_core::in_range;
use piqt_core::outside::Picture;
use piqt_kernels::Parameters;
use piqt_pretrained::{Family, Model, Sizes, Transformer, Weights, dense, norm, to_host};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::Predictions;
use crate::phrases::{self, Phrases};
use crate::resize::resize;

const MODEL: Model = Model {
    name: "google/owlvit-base-patch32",
    revision: "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    files: &["config.json", "vocab.json", "merges.txt", "model.safetensors"],
    flag: "--detector",
};
/// Of red, green and blue in CLIP's data.
const MEAN: [f32; 3] = [0.481_454_66, 0.457_827_5, 0.408_210_73];
const SPREAD: [f32; 3] = [0.268_629_54, 0.261_302_6, 0.275_777_1];
const MAX_PHRASES: usize = 1000;

#[derive(Deserialize)]
struct Config {
    #[serde(flatten)]
    sizes: Sizes,
    image_size: usize,
    patch_size: usize,
}

struct Vision {
    patch: usize,
    /// Patches along a side.
    grid: usize,
    patches: Tensor<2>,
    class_token: Tensor<2>,
    positions: Tensor<2>,
    tower: Transformer,
    /// Before the tower, after it, and after the class token has scaled each patch.
    norms: [Parameters; 3],
    box_head: [Parameters; 3],
    /// To a query's space, to a logit's shift and to its scale.
    class_head: [Parameters; 3],
}

/// OWL-ViT, ready to run.
pub struct Detector {
    tokenizer: Tokenizer,
    phrases: Phrases,
    vision: Vision,
}

/// A part of `config.json`, in which `transformers` leaves out whatever has its default.
fn section<T: DeserializeOwned>(config: &Value, key: &str, [width, heads]: [usize; 2]) -> Result<T> {
    let mut section = json!({
        "hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": heads,
        "num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5,
        "vocab_size": 49408, "max_position_embeddings": 16, "image_size": 768, "patch_size": 32,
    });
    config[key].as_object().into_iter().flatten().for_each(|(key, value)| section[key] = value.clone());
    serde_json::from_value(section).context("its config.json is wrong")
}

impl Detector {
    /// From a folder with the model's files, or else from the Hugging Face hub.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        MODEL.open(folder, |folder| {
            let config: Value = folder.json("config.json")?;
            ensure!(config["model_type"] == "owlvit", "it is not an OWL-ViT model");
            let text: phrases::Config = section(&config, "text_config", [512, 8])?;
            let (image, file) = (section(&config, "vision_config", [768, 12])?, folder.weights()?);
            let (tokenizer, (phrases, vision)) = rayon::join(
                || phrases::tokenizer(folder),
                || (Phrases::load(&file, &text), Vision::load(&file, &image, text.sizes.hidden_size)),
            );
            Ok(Self { tokenizer: tokenizer?, phrases: phrases?, vision: vision? })
        })
    }

    /// The side of the square that every picture is stretched to.
    pub fn side(&self) -> usize {
        self.vision.grid * self.vision.patch
    }

    /// Every box, with its logit for each phrase.
    pub fn predict(&self, picture: &Picture, phrases: &[&str]) -> Result<Predictions> {
        in_range("the number of phrases", phrases.len(), 1..=MAX_PHRASES)?;
        ensure!(
            picture.shape.channels == 3,
            "the detector needs RGB, not {} channels",
            picture.shape.channels
        );
        let queries = self.phrases.queries(&self.tokenizer, phrases)?;
        let features = self.vision.features(&resize(picture, self.side()));
        Ok(Predictions {
            boxes: to_host(self.vision.boxes(features.clone()))?.as_chunks().0.to_vec(),
            logits: to_host(self.vision.logits(features, queries))?
                .chunks(phrases.len())
                .map(Vec::from)
                .collect(),
        })
    }
}

fn unit(rows: Tensor<2>) -> Tensor<2> {
    rows.clone() / (rows.square().sum_dim(1).sqrt() + 1e-6)
}

impl Vision {
    fn load(file: &Weights, Config { sizes, image_size, patch_size }: &Config, query: usize) -> Result<Self> {
        let (width, patch) = (sizes.hidden_size, in_range("patch_size", *patch_size, 1..=256)?);
        let grid = in_range("image_size", *image_size, patch..=4096)? / patch;
        let own = |name| format!("owlvit.vision_model.{name}");
        Ok(Self {
            patch,
            grid,
            patches: file.matrix(&own("embeddings.patch_embedding.weight"), [width, 3 * patch * patch])?,
            class_token: file.matrix(&own("embeddings.class_embedding"), [1, width])?,
            positions: file.matrix(&own("embeddings.position_embedding.weight"), [grid * grid + 1, width])?,
            tower: Transformer::load(file, &own("encoder.layers"), Family::Clip, sizes)?,
            norms: [
                file.norm(&own("pre_layernorm"), width)?,
                file.norm(&own("post_layernorm"), width)?,
                file.norm("layer_norm", width)?,
            ],
            box_head: [
                file.dense("box_head.dense0", width, width)?,
                file.dense("box_head.dense1", width, width)?,
                file.dense("box_head.dense2", width, 4)?,
            ],
            class_head: [
                file.dense("class_head.dense0", width, query)?,
                file.dense("class_head.logit_shift", width, 1)?,
                file.dense("class_head.logit_scale", width, 1)?,
            ],
        })
    }

    /// `[patches, width]`, from a square RGB picture.
    fn features(&self, pixels: &[u8]) -> Tensor<2> {
        let (patch, grid, [before, after, scaled]) = (self.patch, self.grid, &self.norms);
        let (cells, epsilon) = (grid * grid, self.tower.style.epsilon);
        let mut windows = Vec::with_capacity(pixels.len());
        for (cell, colour) in (0..cells).flat_map(|cell| [0, 1, 2].map(|colour| (cell, colour))) {
            for row in cell / grid * patch..(cell / grid + 1) * patch {
                let line = &pixels.as_chunks::<3>().0[(row * grid + cell % grid) * patch..][..patch];
                let value =
                    |pixel: &[u8; 3]| (f32::from(pixel[colour]) / 255.0 - MEAN[colour]) / SPREAD[colour];
                windows.extend(line.iter().map(value));
            }
        }
        let windows =
            Tensor::<2>::from_data(TensorData::new(windows, [cells, 3 * patch * patch]), &Device::flex());
        let tokens = vec![self.class_token.clone(), windows.matmul(self.patches.clone().transpose())];
        let x = norm(before, Tensor::cat(tokens, 0) + self.positions.clone(), epsilon);
        let x = norm(after, self.tower.forward(x, &vec![0..cells + 1; cells + 1]), epsilon);
        norm(scaled, x.clone().narrow(0, 1, cells) * x.narrow(0, 0, 1), epsilon)
    }

    /// `[patches, 4]`. The head moves a box of one patch's size, which starts at that patch's far corner.
    fn boxes(&self, features: Tensor<2>) -> Tensor<2> {
        let (grid, [first, second, last]) = (self.grid, &self.box_head);
        let logit = |patches: usize| {
            let share = patches as f32 / grid as f32;
            (share + 1e-4).ln() - (1e-4 - share).ln_1p()
        };
        let starts = (0..grid * grid).flat_map(|cell| [cell % grid + 1, cell / grid + 1, 1, 1].map(logit));
        let starts = Tensor::from_data(TensorData::new(starts.collect(), [grid * grid, 4]), &Device::flex());
        sigmoid(dense(last, gelu(dense(second, gelu(dense(first, features))))) + starts)
    }

    /// `[patches, queries]`
    fn logits(&self, features: Tensor<2>, queries: Tensor<2>) -> Tensor<2> {
        let [class, shift, scale] = self.class_head.each_ref().map(|layer| dense(layer, features.clone()));
        (unit(class).matmul(unit(queries).transpose()) + shift) * (elu(scale, 1.0) + 1.0)
    }
}
