//! Classifies text with a fine-tuned DistilBERT, on the CPU.

mod hub;
mod network;
mod tokenizer;

use anyhow::{Context, Error, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use network::{Config, Network};
use serde::{Deserialize, Serialize};
use std::fs;
use tokenizers::{Encoding, Tokenizer};

pub struct Classifier {
    tokenizer: Tokenizer,
    network: Network,
    labels: Vec<String>,
}

/// The likeliest class, with its probability.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Class {
    pub label: String,
    pub score: f32,
}

impl Classifier {
    /// `model` is a folder, or else a name on Hugging Face, whose files are downloaded once.
    pub fn load(model: &str) -> Result<Classifier> {
        let read = |file: &str| -> Result<Vec<u8>> {
            let path = hub::find(model, file)?;
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let config: Config = serde_json::from_slice(&read("config.json")?)
            .with_context(|| format!("{model} is not a DistilBERT classifier"))?;
        let (settings, vocabulary) = (read("tokenizer_config.json")?, read("vocab.txt")?);
        let tokenizer = tokenizer::build(&settings, &vocabulary, config.max_position_embeddings);
        let weights = read("model.safetensors")?;
        let weights = VarBuilder::from_slice_safetensors(&weights, DType::F32, &Device::Cpu)?;
        Ok(Classifier {
            tokenizer: tokenizer.map_err(Error::from_boxed)?,
            network: Network::load(&config, &weights)?,
            labels: config.id2label.into_values().collect(),
        })
    }

    /// A class for each text. Of a long text, the model reads only the start.
    pub fn classify(&self, texts: &[String]) -> Result<Vec<Class>> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let encodings = self.tokenizer.encode_batch(texts, true);
        let encodings = encodings.map_err(Error::from_boxed)?;
        let matrix = |row: fn(&Encoding) -> &[u32]| {
            Tensor::new(encodings.iter().map(row).collect::<Vec<_>>(), &Device::Cpu)
        };
        let tokens = matrix(Encoding::get_ids)?;
        let is_text = matrix(Encoding::get_attention_mask)?;
        let likeliest = |scores: Vec<f32>| {
            let classes = self.labels.iter().cloned().zip(scores);
            let best = classes.max_by(|a, b| a.1.total_cmp(&b.1));
            let (label, score) = best.context("the model has no labels")?;
            Ok(Class { label, score })
        };
        let scores = self.network.probabilities(&tokens, &is_text)?;
        scores.to_vec2()?.into_iter().map(likeliest).collect()
    }
}
