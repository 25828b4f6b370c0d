//! What one runner cannot do, or does wrongly, though Beam's model allows it.

use beamcell::extension::portable::{
    Engine, Kind, Step, Strategy, Submission, TriggerKind, Windows,
};
use beamcell::{Error, Result, Trigger};

/// Whether a grouping of it has one pane for each window, or only counts in the global window.
fn fires_simply(input: &Step) -> bool {
    let strategy = input.strategy();
    match Strategy::parts_of(strategy.trigger) {
        (TriggerKind::Repeat, [part])
            if matches!(Strategy::parts_of(part).0, TriggerKind::Count(_)) =>
        {
            strategy.windows == Windows::Global && !strategy.accumulates
        }
        _ => {
            [Trigger::default(), Trigger::after_watermark()].contains(strategy.trigger)
                && (strategy.lateness == 0 || !input.is_stream)
        }
    }
}

pub(crate) fn check(submission: &Submission<'_>) -> Result<()> {
    let Submission {
        program,
        settings,
        service,
        ..
    } = submission;
    let (engine, local) = (&settings.engine, service.as_ref().filter(|it| it.is_local));
    if let Some((wanted, slots)) = settings.parallelism.zip(local.and_then(|it| it.slots))
        && wanted > slots
    {
        return Err(Error::Invalid(format!(
            "a parallelism of {wanted} needs as many slots, and the cluster has {slots}"
        )));
    }
    if program
        .steps
        .iter()
        .filter(|step| step.is_live_read())
        .count()
        > 1
    {
        eprintln!(
            "On a runner, a source with no messages keeps open the windows of those that it meets."
        );
    }
    for step in &program.steps {
        let why = match (engine, &step.kind) {
            (Engine::Dataflow, Kind::TestStream(_)) => "Dataflow has no test streams",
            (Engine::Prism(_), Kind::GroupByKey)
                if !fires_simply(&program.steps[step.inputs[0]]) =>
            {
                "Prism repeats or leaves out panes under early and late triggers"
            }
            (Engine::Prism(_), Kind::GroupByKey)
                if program.steps[step.inputs[0]].strategy().needs_merge =>
            {
                "Prism joins sessions that only touch, and on a stream leaves others apart"
            }
            (Engine::Prism(_), Kind::Read { acknowledges: true }) => {
                "Prism has no checkpoints, so a source that consumes could lose messages"
            }
            (Engine::Prism(_), Kind::Stateful)
                if step.is_stream && step.strategy().windows != Windows::Global =>
            {
                "Prism gives late elements to the state of windows that have expired"
            }
            _ => continue,
        };
        return Err(Error::Invalid(format!(
            "`{}` cannot run there: {why}",
            step.name
        )));
    }
    Ok(())
}
