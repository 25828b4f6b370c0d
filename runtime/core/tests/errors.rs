//! What a mistake in building or running a pipeline says.

use beamcell::display::{Frontend, Output, set_frontend};
use beamcell::prelude::*;
use beamcell::{Error, Result};
use std::panic::{UnwindSafe, catch_unwind, resume_unwind};

/// Ends a statement as a notebook does, which tells an error from a panic.
struct Notebook;

impl Frontend for Notebook {
    fn display(&self, _: Output) {}

    fn display_live(&self, _: u64, _: Output) {}

    fn fail(&self, error: Error) -> ! {
        resume_unwind(Box::new(error))
    }

    fn input(&self, _: &str, _: bool) -> Result<String> {
        Err(Error::Interrupted)
    }
}

/// Composites are the process's, so tests take turns.
static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

fn refusal<T>(build: impl FnOnce() -> T + UnwindSafe) -> String {
    set_frontend(&Notebook);
    let payload = catch_unwind(build).err().expect("it is refused");
    let error = payload.downcast::<Error>().expect("it is no panic");
    error.to_string()
}

fn failed_step<T: 'static>(collection: PCollection<T>) -> String {
    let error = collection.to_vec().err().expect("it fails").to_string();
    let (_, step) = error.split_once("in step `").expect("it names a step");
    step.split('`').next().unwrap().to_owned()
}

#[test]
fn a_refusal_names_the_transform_that_was_called() {
    let _turn = TURN.lock();
    let stream = Pipeline::new().test_stream(TestStream::<u8>::new());
    assert!(refusal(|| stream.distinct()).starts_with("`distinct` ("));
    assert!(refusal(|| stream.mean_globally()).starts_with("`mean_globally` ("));
    assert!(refusal(|| stream.top_by(1, |x| *x)).starts_with("`top_by` ("));
    assert!(refusal(|| stream.reduce_globally(u8::max)).starts_with("`reduce_globally` ("));
    let within = refusal(|| stream.apply("mine", |it| it.distinct()));
    assert!(within.starts_with("`mine/distinct` ("));
}

#[test]
fn a_failure_names_the_transform_that_was_called() {
    let _turn = TURN.lock();
    let xs = Pipeline::new().create([0]);
    let invert = |xs: PCollection<i32>| xs.map_with(xs.as_list(), |x, _| 1 / x);
    assert_eq!(failed_step(invert(xs)), "map_with");
    assert_eq!(failed_step(invert(xs).named("invert")), "invert");
    assert_eq!(failed_step(xs.apply("mine", invert)), "mine/map_with");
    let named_within = xs.apply("mine", |it| invert(it).named("invert"));
    assert_eq!(failed_step(named_within), "mine/invert");
    let named_after = xs.apply("mine", invert).named("ours");
    assert_eq!(failed_step(named_after), "ours/map_with");
    let (inverses, _) = xs.try_map(|x| Ok::<_, Error>(1 / x));
    assert_eq!(failed_step(inverses), "try_map");
}

#[test]
fn collections_of_two_pipelines_are_refused() {
    let _turn = TURN.lock();
    let [a, b] = [(); 2].map(|()| Pipeline::new().create([(1, 2)]));
    for (called, error) in [
        ("flatten", refusal(|| a.flatten([b]))),
        ("flatten", refusal(|| a.pipeline().flatten([b]))),
        ("left_join", refusal(|| a.left_join(b))),
    ] {
        assert!(error.starts_with(&format!("`{called}` ({}", file!())));
        assert!(error.contains("call `Pipeline::new()` once"));
    }
}
