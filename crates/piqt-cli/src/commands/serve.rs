//! `piqt serve`

use anyhow::Result;
use piqt_core::Seed;
use piqt_serve::{Answer, Server};
use piqt_text::Sentences;
use piqt_train::{Decision, Pilot};

use crate::args::{DetectorArg, ServeArgs};
use crate::commander::Commander;
use crate::player::acting_device;
use crate::run_folder::load_policy;

pub fn serve(args: ServeArgs) -> Result<()> {
    let snapshot = load_policy(&args.run)?;
    let api_key = args.api_key.or_else(|| Some(std::env::var_os("PIQT_API_KEY")?.to_string_lossy().into()));
    let server = Server::bind(&args.host, args.port, api_key, &snapshot.info.interface)?;
    let (device, sentences) =
        (acting_device(&snapshot, args.device)?, Sentences::new(args.encoder.folder.as_deref())?);
    let (DetectorArg { folder, threshold }, embed) = (args.detector, sentences.embedder());
    let ground = Commander::new(sentences, snapshot.info.experiment.clone(), folder, threshold)?.ground();
    crate::print(false, &(), format!("ws://{}", server.address()?))?;
    server.run(move || {
        let mut pilot = Pilot::new(&snapshot, &device, embed.clone(), Seed(args.seed))?;
        pilot.ground = Some(ground.clone());
        Ok(Box::new(move |fields, reset| {
            if reset {
                pilot.reset(None);
            }
            let Decision { action, value } = pilot.act(fields)?;
            Ok(Answer { action, value, grounded: pilot.grounded.clone() })
        }))
    })
}
