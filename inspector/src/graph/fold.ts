/** Turns a pipeline's steps into boxes, with one box for each composite that is folded. */

import type { Step, StepState } from '../protocol';

export interface Box {
  key: string;
  label: string;
  /** Whose output stands for the box. */
  step: Step;
  state: StepState;
  seconds: number | null;
  notes: string[];
  inputs: string[];
  /** The composite that it stands for, with how many steps that has. */
  folds?: { key: string; steps: number };
  /** The open composite that it lies in. */
  within?: { key: string; name: string };
}

/** Gives each composite of several steps a key that an edit leaves alone. */
export function compositeKeys(steps: Step[]): Map<number, string> {
  const keys = new Map<number, string>();
  const seen = new Set<number>();
  for (const { composite } of steps) {
    if (composite && seen.has(composite.id) && !keys.has(composite.id)) {
      keys.set(composite.id, `composite ${keys.size} ${composite.name}`);
    }
    seen.add(composite?.id ?? -1);
  }
  return keys;
}

export function boxesOf(steps: Step[], open: ReadonlySet<string>): Box[] {
  const composites = compositeKeys(steps);
  const compositeOf = (step: Step) => composites.get(step.composite?.id ?? -1);
  const keys = steps.map((step, at) => {
    const composite = compositeOf(step);
    return composite && !open.has(composite) ? composite : `step ${at}`;
  });
  return [...new Set(keys)].flatMap((key) => {
    const parts = steps.filter((_, at) => keys[at] === key);
    const step = parts.findLast((it) => it.names.length > 0) ?? parts.at(-1);
    if (!step) {
      return [];
    }
    const composite = compositeOf(step);
    const name = step.composite?.name ?? step.label;
    const isInner = composite !== undefined && composite !== key;
    const inputs = new Set(parts.flatMap((it) => it.inputs).flatMap((at) => keys[at] ?? []));
    const times = parts.flatMap((it) => it.seconds ?? []);
    const urgent = (['stale', 'running'] as const).find((it) =>
      parts.some((part) => part.state === it),
    );
    return {
      key,
      label: isInner ? step.label : name,
      step,
      state: urgent ?? step.state,
      seconds: times.length > 0 ? times.reduce((a, b) => a + b) : null,
      notes: [...new Set(parts.flatMap((it) => it.notes))],
      inputs: [...inputs].filter((it) => it !== key),
      ...(composite === key && { folds: { key, steps: parts.length } }),
      ...(isInner && { within: { key: composite, name } }),
    };
  });
}
