//! The process that holds rust-analyzer.

use super::{Answer, Question};
use crate::compile::workspace::start_evcxr;
use anyhow::{Result, anyhow};
use beamcell_wire as wire;
use evcxr::CommandContext;
use std::path::Path;
use std::process::Command;

/// The dependencies are listed under this `cfg`. The analyzer sees it, and evcxr's builds, which set
/// their own flags, do not. So nothing is compiled for them.
pub(super) const FLAGS: &str = "--cfg beamcell_analyzer";
const SECTION: &str = "[target.'cfg(beamcell_analyzer)'.dependencies]";

pub fn serve(dir: &Path) -> Result<()> {
    let (mut input, mut output) = (std::io::stdin().lock(), std::io::stdout());
    let mut loaded: Option<(String, CommandContext)> = None;
    while let Ok(question) = wire::receive::<Question>(&mut input) {
        let context = match &mut loaded {
            Some((dependencies, context)) if *dependencies == question.dependencies => context,
            other => {
                *other = None;
                let context = load(dir, &question.dependencies)?;
                &mut other.insert((question.dependencies.clone(), context)).1
            }
        };
        wire::send(&mut output, &answer(context, &question).unwrap_or_default())?;
        std::io::Write::flush(&mut output)?;
    }
    Ok(())
}

fn load(dir: &Path, dependencies: &str) -> Result<CommandContext> {
    // evcxr wants a child, though this one has nothing to run.
    let mut child = Command::new("sh");
    child.args([
        "-c",
        "while read -r line; do echo EVCXR_EXECUTION_COMPLETE; done",
    ]);
    let mut context = start_evcxr(dir, child)?;
    // evcxr writes `name = value` into its manifest as it is, which lets a section in.
    let (name, rest) = dependencies.split_once(" = ").unwrap_or_default();
    let mut state = context.state();
    // With these versions, Cargo has nothing to download.
    std::fs::copy(dir.join("libraries.lock"), dir.join("Cargo.lock"))?;
    state
        .add_dep(&format!("{SECTION}\n{name}"), rest)
        .map_err(|error| anyhow!("{error}"))?;
    context
        .eval_with_state("", state)
        .map_err(|error| anyhow!("{error}"))?;
    Ok(CommandContext::with_eval_context(context))
}

fn answer(context: &mut CommandContext, question: &Question) -> Result<Answer> {
    if question.hover {
        let (text, _) = context.hover_at(&question.code, question.cursor)?;
        let hover = Some(text).filter(|text| text != "No documentation found");
        return Ok(Answer {
            hover,
            ..Answer::default()
        });
    }
    let found = context
        .completions(&question.code, question.cursor)?
        .completions;
    // Jupyter has no snippets, so a function is completed without its arguments.
    let name = |code: &str| {
        let end = code.find(|c: char| !super::is_word(c) && !"!#".contains(c));
        code[..end.unwrap_or(code.len())].to_owned()
    };
    let matches = found.iter().map(|it| (name(&it.code), it.kind.to_owned()));
    let matches =
        matches.filter(|it| !it.0.is_empty() && !it.0.to_lowercase().starts_with("evcxr"));
    Ok(Answer {
        matches: matches.collect(),
        hover: None,
    })
}
