//! Completion and inspection.
//!
//! They come from the rust-analyzer in a second evcxr, in a process that starts on first use. So it
//! slows neither the kernel's start nor any cell, and it can see polars, which no cell's manifest names.

mod server;

pub use server::serve;

use crate::compile::tidy;
use crate::notebook::Scope;
use crate::session::{Session, Shared};
use crate::setup::Libraries;
use anyhow::{Context, Result};
use beamcell_wire as wire;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// How long to wait for the analyzer, with and without an answer of our own.
const BRIEFLY: Duration = Duration::from_millis(300);
const PATIENTLY: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Question {
    /// Lines of `Cargo.toml`.
    dependencies: String,
    code: String,
    cursor: usize,
    hover: bool,
}

pub struct Completions {
    /// Each with its kind.
    pub matches: Vec<(String, String)>,
    pub range: Range<usize>,
}

#[derive(Default, Serialize, Deserialize)]
struct Answer {
    matches: Vec<(String, String)>,
    hover: Option<String>,
}

pub struct Analyzer {
    shared: Arc<Shared>,
    process: Option<Sender<(Question, Sender<Answer>)>>,
    /// Once polars is among the dependencies it stays, since every change to them takes seconds.
    with_frames: bool,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Analyzer {
    pub fn new(shared: Arc<Shared>) -> Analyzer {
        Analyzer {
            shared,
            process: None,
            with_frames: false,
        }
    }

    pub fn complete(&mut self, session: &Session, code: &str, cursor: usize) -> Completions {
        let line = code[..cursor].rsplit('\n').next().unwrap_or_default();
        if line.starts_with(['%', ':']) && !line.contains(' ') && !line.starts_with("::") {
            let magics = beamcell_magics::MAGICS
                .iter()
                .filter(|it| it.name.starts_with(line));
            let matches = magics.map(|it| (it.name.into(), "magic".into())).collect();
            return Completions {
                matches,
                range: cursor - line.len()..cursor,
            };
        }
        let before = code[..cursor].trim_end_matches(is_word);
        let (range, scope) = (before.len()..cursor, session.notebook.scope());
        if let Some(matches) = session.complete_query(code, &code[range.clone()]) {
            return Completions { matches, range };
        }
        let variables = scope.variables.keys().map(|name| (name, "instance"));
        let items = scope.items.keys().filter(|key| key.chars().all(is_word));
        let own = variables.chain(items.map(|name| (name, "class")));
        let own = own
            .filter(|it| it.0.starts_with(&code[range.clone()]) && !before.ends_with(['.', ':']));
        let own: Vec<_> = own
            .map(|(name, kind)| (name.clone(), kind.to_owned()))
            .collect();

        let patience = if own.is_empty() { PATIENTLY } else { BRIEFLY };
        let found = self.ask(session, code, cursor, false, patience).matches;
        let mut matches: Vec<_> = found.into_iter().chain(own).collect();
        matches.sort_by(|a, b| a.0.cmp(&b.0));
        matches.dedup_by(|a, b| a.0 == b.0);
        Completions { matches, range }
    }

    pub fn inspect(&mut self, session: &Session, code: &str, cursor: usize) -> Option<String> {
        // Just after a call's bracket, it is the function that is meant.
        let cursor = code[..cursor].trim_end_matches(['(', '!']).len();
        let end = code.len() - code[cursor..].trim_start_matches(is_word).len();
        let before = code[..cursor].trim_end_matches(is_word);
        let word = &code[before.len()..end];
        let magic = beamcell_magics::MAGICS
            .iter()
            .find(|it| code[..end].trim_start() == it.name);
        if let Some(magic) = magic {
            return Some(format!("{}\n\n{}", magic.usage(), magic.help));
        }
        let scope = session.notebook.scope();
        if let Some(variable) = scope
            .variables
            .get(word)
            .filter(|_| !before.ends_with(['.', ':']))
        {
            let type_name = variable.type_name.as_deref().map_or("_".into(), tidy);
            return Some(format!(
                "{word}: {type_name}\n\nDefined in {}",
                variable.cell
            ));
        }
        let call = ["(", "!("]
            .into_iter()
            .find(|call| code[end..].starts_with(call));
        let end = end + usize::from(call.is_some());
        self.ask(session, code, end, true, PATIENTLY).hover
    }

    fn ask(
        &mut self,
        session: &Session,
        code: &str,
        cursor: usize,
        hover: bool,
        patience: Duration,
    ) -> Answer {
        let (Some((libraries, crates)), Ok(cell)) =
            (session.crates(), beamcell_magics::parse(code))
        else {
            return Answer::default();
        };
        if cursor > cell.rust.len() {
            return Answer::default();
        }
        let mut context = context(&session.notebook.scope());
        self.with_frames |= [&context, code]
            .iter()
            .any(|it| it.contains("polars") || it.contains("collect!"));
        let path =
            |name: &str| toml::Value::from(libraries.source().join(name).display().to_string());
        let mut dependencies = format!(
            "beamcell = {{ path = {} }}\nserde = \"1\"\n",
            path("runtime/core")
        );
        if self.with_frames {
            let polars = "polars = { version = \"*\", default-features = false }";
            dependencies += &format!(
                "beamcell-frames = {{ path = {} }}\n{polars}\n",
                path("runtime/frames")
            );
            context += "use beamcell_frames::{Collect, ReadFrame, collect};\n";
        }
        dependencies.extend(
            crates
                .iter()
                .map(|(name, spec)| format!("{name} = {spec}\n")),
        );
        let question = Question {
            dependencies,
            cursor: context.len() + cursor,
            code: context + &cell.rust,
            hover,
        };

        let (reply, answer) = mpsc::channel();
        let process = self.process.take().or_else(|| self.start(libraries).ok());
        self.process = process.filter(|process| process.send((question, reply)).is_ok());
        self.wait(&answer, patience).unwrap_or_default()
    }

    fn wait(&mut self, answer: &Receiver<Answer>, patience: Duration) -> Option<Answer> {
        let (interrupt, asked) = (&self.shared.interrupt, Instant::now());
        interrupt.set_cell(Some(asked));
        let answer = loop {
            match answer.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout)
                    if asked.elapsed() < patience && !interrupt.is_raised() => {}
                other => break other,
            }
        };
        interrupt.set_cell(None);
        if let Err(RecvTimeoutError::Disconnected) = answer {
            self.process = None;
        }
        answer.ok()
    }

    fn start(&self, libraries: &Libraries) -> Result<Sender<(Question, Sender<Answer>)>> {
        let workspace = &self.shared.workspace;
        let dir = workspace.dir.join("analyzer");
        std::fs::create_dir_all(&dir)?;
        // A copy of a package's file might be read-only, and Cargo has to write to it.
        let lock = std::fs::read(libraries.source().join("Cargo.lock"))?;
        std::fs::write(dir.join("libraries.lock"), lock)?;
        let source = libraries
            .toolchain
            .library_source(workspace.users_variable("RUST_SRC_PATH"));
        let source = source.map_or_else(
            || crate::compile::workspace::empty_standard_library(&dir),
            Ok,
        )?;
        let mut command = workspace.users_command(std::env::current_exe()?);
        command
            .arg("analyzer")
            .arg(&dir)
            .process_group(0)
            .env("RUST_SRC_PATH", source);
        command
            .env("RUSTFLAGS", server::FLAGS)
            .env_remove("CARGO_ENCODED_RUSTFLAGS");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (mut input, mut output) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .context("both are piped")?;

        let (sender, questions) = mpsc::channel::<(Question, Sender<Answer>)>();
        std::thread::spawn(move || {
            while let Ok(first) = questions.recv() {
                // Nobody is still waiting for any but the last.
                let (question, reply) = questions.try_iter().last().unwrap_or(first);
                match wire::send(&mut input, &question).and_then(|()| wire::receive(&mut output)) {
                    Ok(answer) => drop(reply.send(answer)),
                    Err(_) => break,
                }
            }
            drop(input);
            child.wait()
        });
        Ok(sender)
    }
}

/// The notebook's items and variables, as Rust to put before a cell.
fn context(scope: &Scope) -> String {
    let mut context: String = scope.items.values().map(|it| it.text() + "\n").collect();
    for (name, binding) in scope.variables.iter().filter(|it| it.1.type_name.is_ok()) {
        let mut type_name = binding.type_name().to_owned();
        for (_, fingerprint) in &binding.fingerprints {
            type_name = type_name.replace(&(crate::notebook::module_of(*fingerprint) + "::"), "");
        }
        context += &format!("let mut {name}: {type_name};\n");
    }
    context
}
