//! BERT's tokenizer, for a model that comes with a vocabulary and no `tokenizer.json`.

use serde::Deserialize;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{AddedToken, PaddingParams, Result, Tokenizer, TruncationParams};

#[derive(Deserialize)]
struct Settings {
    do_lower_case: Option<bool>,
}

/// It cuts a text at `max_length` tokens, and pads a batch to its longest.
pub fn build(settings: &[u8], vocabulary: &[u8], max_length: usize) -> Result<Tokenizer> {
    let settings: Settings = serde_json::from_slice(settings)?;
    let words = WordPiece::builder().vocab(WordPiece::read_bytes(vocabulary)?);
    let mut tokenizer = Tokenizer::new(words.build()?);
    let token = |name: &str| {
        let id = tokenizer.token_to_id(name);
        let found = id.map(|id| (name.to_owned(), id));
        found.ok_or_else(|| format!("the vocabulary has no {name}"))
    };
    let ends = BertProcessing::new(token("[SEP]")?, token("[CLS]")?);
    let lowercase = settings.do_lower_case.unwrap_or(true);
    tokenizer
        .with_normalizer(Some(BertNormalizer::new(true, true, None, lowercase)))?
        .with_pre_tokenizer(Some(BertPreTokenizer))
        .with_post_processor(Some(ends))
        .with_padding(Some(PaddingParams::default()))
        .with_truncation(Some(TruncationParams {
            max_length,
            ..TruncationParams::default()
        }))?;
    let special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"];
    tokenizer.add_special_tokens(special.map(|it| AddedToken::from(it, true)))?;
    Ok(tokenizer)
}
