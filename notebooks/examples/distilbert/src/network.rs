//! DistilBERT with a classification head. The names of the weights are those of transformers.

use candle_core::{DType, IndexOp, Module, Result, Tensor};
use candle_nn::ops::softmax_last_dim;
use candle_nn::{Activation, Embedding, LayerNorm, Linear, VarBuilder};
use candle_nn::{embedding, layer_norm, linear};
use serde::Deserialize;
use std::collections::BTreeMap;

const EPSILON: f64 = 1e-12;

#[derive(Deserialize)]
pub struct Config {
    activation: Activation,
    dim: usize,
    hidden_dim: usize,
    n_heads: usize,
    n_layers: usize,
    vocab_size: usize,
    pub max_position_embeddings: usize,
    pub id2label: BTreeMap<usize, String>,
}

pub struct Network {
    words: Embedding,
    positions: Embedding,
    norm: LayerNorm,
    layers: Vec<Layer>,
    pool: Linear,
    head: Linear,
}

struct Layer {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    mix: Linear,
    attention_norm: LayerNorm,
    widen: Linear,
    activation: Activation,
    narrow: Linear,
    output_norm: LayerNorm,
}

impl Network {
    pub fn load(config: &Config, weights: &VarBuilder<'_>) -> Result<Network> {
        let (dim, embeddings) = (config.dim, weights.pp("distilbert.embeddings"));
        let table = |rows, name: &str| embedding(rows, dim, embeddings.pp(name));
        let layers = weights.pp("distilbert.transformer.layer");
        let layers = (0..config.n_layers).map(|index| Layer::load(config, &layers.pp(index)));
        Ok(Network {
            words: table(config.vocab_size, "word_embeddings")?,
            positions: table(config.max_position_embeddings, "position_embeddings")?,
            norm: layer_norm(dim, EPSILON, embeddings.pp("LayerNorm"))?,
            layers: layers.collect::<Result<_>>()?,
            pool: linear(dim, dim, weights.pp("pre_classifier"))?,
            head: linear(dim, config.id2label.len(), weights.pp("classifier"))?,
        })
    }

    /// Each matrix has a row for each text. `is_text` is 1 for a token, and 0 for padding.
    pub fn probabilities(&self, tokens: &Tensor, is_text: &Tensor) -> Result<Tensor> {
        let (texts, len) = tokens.dims2()?;
        let positions = self.positions.embeddings().narrow(0, 0, len)?;
        let embedded = self.words.forward(tokens)?.broadcast_add(&positions)?;
        // The logarithm of 0 leaves padding no weight in any softmax.
        let mask = is_text.to_dtype(DType::F32)?.log()?;
        let mask = mask.reshape((texts, 1, 1, len))?;
        let mut state = self.norm.forward(&embedded)?;
        for layer in &self.layers {
            state = layer.forward(&state, &mask)?;
        }
        let pooled = self.pool.forward(&state.i((.., 0))?.contiguous()?)?;
        softmax_last_dim(&self.head.forward(&pooled.relu()?)?)
    }
}

impl Layer {
    fn load(config: &Config, weights: &VarBuilder<'_>) -> Result<Layer> {
        let (dim, wide) = (config.dim, config.hidden_dim);
        let square = |name: &str| linear(dim, dim, weights.pp("attention").pp(name));
        let norm = |name: &str| layer_norm(dim, EPSILON, weights.pp(name));
        Ok(Layer {
            heads: config.n_heads,
            query: square("q_lin")?,
            key: square("k_lin")?,
            value: square("v_lin")?,
            mix: square("out_lin")?,
            attention_norm: norm("sa_layer_norm")?,
            widen: linear(dim, wide, weights.pp("ffn.lin1"))?,
            activation: config.activation,
            narrow: linear(wide, dim, weights.pp("ffn.lin2"))?,
            output_norm: norm("output_layer_norm")?,
        })
    }

    fn forward(&self, input: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let state = (self.attend(input, mask)? + input)?.apply(&self.attention_norm)?;
        let wide = state.apply(&self.widen)?.apply(&self.activation)?;
        (wide.apply(&self.narrow)? + state)?.apply(&self.output_norm)
    }

    fn attend(&self, input: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let (texts, len, dim) = input.dims3()?;
        let width = dim / self.heads;
        let by_head = |projection: &Linear| {
            let projected = projection.forward(input)?;
            let split = projected.reshape((texts, len, self.heads, width))?;
            split.transpose(1, 2)?.contiguous()
        };
        let query = (by_head(&self.query)? / (width as f64).sqrt())?;
        let scores = query.matmul(&by_head(&self.key)?.t()?)?;
        let weights = softmax_last_dim(&scores.broadcast_add(mask)?)?;
        let values = weights.matmul(&by_head(&self.value)?)?.transpose(1, 2)?;
        values.reshape((texts, len, dim))?.apply(&self.mix)
    }
}
