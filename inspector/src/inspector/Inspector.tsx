/** The inspector: the list of pipelines, beside a graph or a collection's data. */

import * as React from 'react';
import type { Connection } from '../connection';
import { Badge, Button, Empty, focusKey } from '../controls';
import { DataView } from '../data/DataView';
import { counted, oneLine } from '../format';
import { Graph } from '../graph/Graph';
import { repeat, useKernel } from '../hooks';
import type { Outline, RecordingAction } from '../protocol';
import { Clusters } from './Clusters';
import { Recorder } from './Recorder';
import { find, keyOf, labelOf, select, titleOf, type Selection } from './selection';
import { Tree } from './Tree';

const PAGE_ROWS = 100;
/** How often to ask, in milliseconds. Even at rest, a file may change or a run may start. */
const [WHILE_ACTIVE, AT_REST] = [400, 2000];

interface Props {
  path: string;
  /** Null while the notebook is closed. */
  connection: Connection | null;
  isVisible: boolean;
  onAnother: () => void;
}

function useOutline(connection: Connection | null, isVisible: boolean) {
  const revision = useKernel(connection, 'revision');
  const isBusy = useKernel(connection, 'isBusy');
  const [outline, setOutline] = React.useState<Outline | null>(null);
  const [nudges, nudge] = React.useReducer((count: number) => count + 1, 0);
  React.useEffect(() => {
    if (!connection || !isVisible) {
      return;
    }
    let last = '';
    return repeat(async (isOver) => {
      if (document.hidden && last) {
        return AT_REST;
      }
      const outline = await connection.ask('pipelines', {}).catch(() => null);
      if (!isOver() && last !== (last = JSON.stringify(outline))) {
        setOutline(outline);
      }
      const isActive = outline?.pipelines.some(
        (it) =>
          it.recording?.state === 'recording' || it.steps.some((it) => it.state === 'running'),
      );
      return isBusy || isActive ? WHILE_ACTIVE : AT_REST;
    });
  }, [connection, isVisible, revision, isBusy, nudges]);
  return { outline: connection && outline, isBusy, nudge };
}

export function Inspector({ path, connection, isVisible, onAnother }: Props) {
  const root = React.useRef<HTMLDivElement>(null);
  const { outline, isBusy, nudge } = useOutline(connection, isVisible);
  const [chosen, choose] = React.useState<Selection | null>(null);
  const [hasList, setHasList] = React.useState(true);
  const pipelines = outline?.pipelines ?? [];
  const [found, step] = chosen ? find(pipelines, chosen) : [];
  const pipeline = found ?? pipelines[0];
  const selection = found ? chosen : pipeline && select(pipeline);
  const isGraph = selection?.name === undefined && selection?.step === undefined;
  /** For a choice that takes away the button that made it. */
  const goTo = (selection: Selection) => {
    choose(selection);
    focusKey(root.current, 'main');
  };

  let main: React.ReactNode;
  if (!connection) {
    main = (
      <Empty title="The notebook is closed">The inspector goes on when it is opened again.</Empty>
    );
  } else if (!outline || !pipeline || !selection) {
    main = (
      <Empty title="No pipelines yet">
        <span>
          Run a cell that makes one, such as <code>let p = Pipeline::new();</code>
        </span>
      </Empty>
    );
  } else {
    const title = oneLine(titleOf(pipeline, pipelines));
    const control = (action: RecordingAction) =>
      connection.ask('recording', { pipeline: pipeline.id, action }).finally(nudge);
    const name = selection.name ?? (step ? labelOf(step) : 'The step');
    const { recording } = pipeline;
    main = (
      <>
        <div className="bc-pane" hidden={!isGraph} key={pipeline.id}>
          <div className="bc-bar bc-head">
            <div className="bc-heading">
              <strong className="bc-title">{title}</strong>
              <span className="bc-count">{counted(pipeline.steps.length, 'step')}</span>
            </div>
          </div>
          {pipeline.steps.length > 0 ? (
            <Graph steps={pipeline.steps} onOpen={(step) => goTo(select(pipeline, step))} />
          ) : (
            <Empty title="No steps yet" />
          )}
        </div>
        {step && (
          <DataView
            key={keyOf(selection)}
            title={name}
            heading={
              <>
                <Button
                  icon="graph"
                  label={`Show the graph of ${title}`}
                  onClick={() => goTo(select(pipeline))}
                />
                <strong className="bc-title">{oneLine(name)}</strong>
                <code title={step.type ?? ''}>{step.type}</code>
                {step.state === 'stale' && <Badge state="stale" />}
              </>
            }
            source={{
              connection,
              subject: { process: outline.process, step: step.id, windowInfo: step.isWindowed },
              data: step.input,
              revision: `${String(step.state === 'stale')} ${recording?.state ?? ''}`,
              isActive: isVisible,
            }}
            tabs={['Rows', 'Overview', 'Explore']}
            paging={{ offset: step.isStream ? null : 0, limit: PAGE_ROWS }}
            unrecorded={
              <Empty title="Not recorded yet">Start the recording to see this stream.</Empty>
            }
          />
        )}
        {!step && !isGraph && (
          <Empty
            title={isBusy ? 'Waiting for the cell' : `${oneLine(name)} is not in the notebook now`}
          >
            <Button icon="graph" onClick={() => goTo(select(pipeline))}>
              Show the graph
            </Button>
          </Empty>
        )}
        {recording && (isGraph || step?.isStream) && (
          <Recorder recording={recording} control={control} />
        )}
      </>
    );
  }

  return (
    <div className="bc-inspector" ref={root}>
      <div className="bc-bar bc-toolbar">
        <Button
          icon="list"
          label={hasList ? 'Hide the list' : 'Show the list'}
          aria-expanded={hasList}
          onClick={() => setHasList(!hasList)}
        />
        <span title={path}>{path}</span>
        <Button icon="plus" label="Open another inspector" onClick={onAnother} />
      </div>
      <div className="bc-split">
        {pipelines.length > 0 && (
          <nav className="bc-list" hidden={!hasList}>
            <Tree pipelines={pipelines} selected={selection ?? null} onSelect={choose} />
          </nav>
        )}
        <div className="bc-main" data-key="main" tabIndex={-1}>
          {main}
        </div>
      </div>
      {connection && <Clusters connection={connection} isVisible={isVisible} />}
    </div>
  );
}
