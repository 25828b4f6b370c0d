/** What an inspector looks at. A variable is known by its name, so that the view follows edits. */

import type { Pipeline, Step } from '../protocol';

export interface Selection {
  pipeline: string;
  /** Neither is given for the pipeline's graph. */
  name?: string;
  step?: string;
}

export function select(pipeline: Pipeline, step?: Step, name = step?.names[0]): Selection {
  return { pipeline: pipeline.id, ...(name === undefined ? { step: step?.id } : { name }) };
}

export function keyOf({ pipeline, name, step }: Selection): string {
  return name === undefined ? `${pipeline} ${step ?? ''}` : `variable ${name}`;
}

export function find(pipelines: Pipeline[], selection: Selection): [Pipeline?, Step?] {
  const { name } = selection;
  const isIt = (step: Step) =>
    name === undefined ? step.id === selection.step : step.names.includes(name);
  const own = pipelines.find((it) => it.id === selection.pipeline);
  const pipeline = own?.steps.some(isIt)
    ? own
    : (pipelines.find((it) => it.steps.some(isIt)) ?? own);
  return [pipeline, pipeline?.steps.find(isIt)];
}

export function labelOf(step: Step): string {
  return step.composite?.name ?? step.label;
}

export function titleOf(pipeline: Pipeline, all: Pipeline[]): string {
  const anonymous = all.filter((it) => it.name === null);
  const number = anonymous.length > 1 ? ` ${anonymous.indexOf(pipeline) + 1}` : '';
  return pipeline.name ?? `anonymous pipeline${number}`;
}
