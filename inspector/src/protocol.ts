/**
 * What the kernel is asked and what it answers. `runtime/core/src/inspect` is the other end.
 *
 * Values are text, so that no digit of a 64-bit integer is lost. Only places on an axis are numbers.
 */

export const COMM_TARGET = 'beamcell.inspect';
export const MIME_TYPE = 'application/vnd.beamcell.view+json';

export type StepState = 'not cached' | 'running' | 'cached' | 'cached on disk' | 'stale';

export interface Step {
  /** Changes with any edit of the step or of those before it. */
  id: string;
  /** Changes with the files and recordings that it rests on. */
  input: string;
  names: string[];
  label: string;
  composite: { id: number; name: string } | null;
  /** Null for a sink. */
  type: string | null;
  /** Positions among the pipeline's steps, all before this one. */
  inputs: number[];
  state: StepState;
  rows: number | null;
  isPartial: boolean;
  seconds: number | null;
  isStream: boolean;
  isWindowed: boolean;
  notes: string[];
}

export interface Recording {
  state: 'not started' | 'recording' | 'stopped' | 'unreadable';
  end: string | null;
  sources: string[];
  elements: number;
  bytes: number;
  seconds: number;
  hasOnlyCopy: boolean;
}

export type RecordingAction = 'start' | 'stop' | 'clear';

export interface Pipeline {
  id: string;
  name: string | null;
  steps: Step[];
  recording: Recording | null;
}

export interface Outline {
  process: string;
  pipelines: Pipeline[];
}

export interface Subject {
  process: string;
  step: string;
  /** For a cell's output, which never shows other data than it was made from. */
  input?: string;
  windowInfo: boolean;
  duration?: { secs: number; nanos: number } | null;
}

export const TESTS = [
  '=',
  '≠',
  '<',
  '≤',
  '>',
  '≥',
  'contains',
  'is missing',
  'is present',
] as const;

export interface Filter {
  column: string;
  test: (typeof TESTS)[number];
  value: string;
}

export interface Sort {
  column: string;
  descending: boolean;
}

export interface Narrowing {
  search: string;
  filters: Filter[];
  sort: Sort | null;
}

export type Kind = 'integer' | 'float' | 'time' | 'bool' | 'text' | 'other';

export interface Column {
  name: string;
  type: string;
  kind: Kind;
}

export interface Extent {
  total: number;
  isLowerBound: boolean;
  /** How many earlier rows of a running stream are left out. */
  skipped: number;
}

export interface Row {
  index: number;
  cells: (string | null)[];
}

export interface Page extends Extent {
  columns: Column[];
  rows: Row[];
  offset: number;
  matches: number;
  /** The rows from this index on are of windows that were still open. */
  cutShortFrom: number | null;
}

export interface Bins {
  start: number;
  width: number;
  count: number;
}

export interface Summary extends Column {
  missing: number;
  distinct: number;
  isEstimate: boolean;
  range: [string, string] | null;
  mean: number | null;
  odd: number;
  histogram: [Bins, number[]] | null;
  top: [string, number][];
}

export interface Overview extends Extent {
  rows: number;
  columns: Summary[];
  width: number;
}

/** After the classes with labels come two more: all other values, and the missing. */
export interface Axis {
  name: string;
  kind: Kind;
  labels: string[];
  at: number[] | null;
  bins: Bins | null;
  /** Whether its values are those with the greatest y, rather than the most common. */
  isByY: boolean;
}

export interface Classes {
  x: number;
  colour: number;
  facet: number;
}

export interface Group extends Classes {
  rows: number;
  count: number;
  sum: number | null;
  min: number | null;
  max: number | null;
}

export interface Chart extends Extent {
  x: Axis;
  y: string | null;
  colour: Axis | null;
  facet: Axis | null;
  rows: number;
  isPoints: boolean;
  groups: Group[];
  points: (Classes & { at: number | null; y: number | null })[];
}

export interface Channels {
  x: string;
  y: string | null;
  colour: string | null;
  facet: string | null;
}

export type Form =
  /** Without an offset, the last rows. */
  | { form: 'page'; offset: number | null; limit: number }
  | { form: 'overview' }
  | ({ form: 'chart'; points: boolean } & Channels);

export type Content =
  | { form: 'page'; content: Page }
  | { form: 'overview'; content: Overview }
  | { form: 'chart'; content: Chart };

export interface Status {
  state: 'ready' | 'running' | 'live' | 'stopped' | 'failed' | 'unrecorded' | 'changed' | 'gone';
  stale: string | null;
  detail: string | null;
  remarks: string[];
}

/** What a cell's output holds. */
export type Saved = Exclude<Content, { form: 'chart' }> & {
  title: string;
  subject: Subject;
  stale: string | null;
  remarks: string[];
};

type Viewed = Subject & { viewer: string; stop?: boolean; attempt?: number };

export interface Cluster {
  url: string;
  /** Null for one that was attached. */
  name: string | null;
  isDefault: boolean;
  /** Why it does not answer. The counts are then 0. */
  problem: string | null;
  taskManagers: number;
  slots: number;
  freeSlots: number;
  runningJobs: number;
}

/** Each question's fields, and its answer. */
export interface Questions {
  process: [object, string];
  pipelines: [object, Outline];
  clusters: [object, Cluster[]];
  recording: [{ pipeline: string; action: RecordingAction }, null];
  data: [
    { subject: Viewed; narrowing: Narrowing; as: Form },
    { status: Status; content: Content['content'] | null },
  ];
  prepare: [{ subject: Viewed }, null];
  close: [{ viewer: string }, null];
}
