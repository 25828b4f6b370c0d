//! Text files, a line to an element.

use super::files::Pattern;
use super::lines::{Lines, lines};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Source, Splits};
use crate::windows::Stamps;
use crate::{Emitter, Result};
use std::sync::Arc;

pub(super) struct TextSource(pub Pattern);

impl Source for TextSource {
    fn pattern(&self) -> Option<&std::path::Path> {
        Some(&self.0.pattern)
    }

    fn open(self: Arc<Self>, workers: usize) -> Result<Arc<dyn Splits>> {
        Ok(Arc::new(Lines::new(self.0.find()?, workers)))
    }
}

impl Splits for Lines {
    fn stamp(&self) -> u128 {
        self.files.stamp
    }

    fn count(&self) -> usize {
        self.splits.len()
    }

    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()> {
        let mut out = Emitter::new(out, Stamps::NONE);
        Lines::read(self, split, None, |piece| {
            lines(piece.text).for_each(|line| out.emit(line.to_owned()));
            Ok(())
        })?;
        out.finish();
        Ok(())
    }
}
