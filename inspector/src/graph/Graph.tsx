/** A pipeline's graph. The arrow keys move along it, and Enter opens a step's data. */

import * as React from 'react';
import { Badge, Button, focusKey, Icon, onKeys } from '../controls';
import { counted, duration, oneLine } from '../format';
import { useModule, useWidth } from '../hooks';
import type { Step } from '../protocol';
import { Camera } from './camera';
import { boxesOf, compositeKeys, type Box } from './fold';
import type { Place, Shape } from './layout';

const loadLayout = () => import('./layout');
const ZOOM = 1.3;

export function Graph({ steps, onOpen }: { steps: Step[]; onOpen: (step: Step) => void }) {
  const frame = React.useRef<HTMLDivElement>(null);
  const drawing = React.useRef<HTMLDivElement>(null);
  const [camera, setCamera] = React.useState<Camera | null>(null);
  const [open, setOpen] = React.useState<ReadonlySet<string>>(new Set());
  const [focused, setFocused] = React.useState('');
  const boxes = boxesOf(steps, open);
  const shape = JSON.stringify(boxes.map((it) => [it.key, it.inputs, it.within?.key ?? null]));
  const [dagre, width] = [useModule(loadLayout), useWidth(frame)];
  const layout = React.useMemo(() => dagre?.layOut(JSON.parse(shape) as Shape), [dagre, shape]);

  React.useEffect(() => {
    if (frame.current && drawing.current) {
      setCamera(new Camera(frame.current, drawing.current));
    }
  }, []);
  const firstKey = boxes[0]?.key ?? '';
  React.useLayoutEffect(() => {
    if (camera && layout && width > 0 && !camera.hasMoved) {
      camera.fit(layout, layout.places.get(firstKey));
    }
  }, [camera, layout, width, firstKey]);

  // The box that had the focus goes when its composite folds or opens.
  const toggled = React.useRef<string | null>(null);
  React.useLayoutEffect(() => {
    const box = boxes.find((it) => (it.folds ?? it.within)?.key === toggled.current);
    toggled.current = null;
    focusKey(frame.current, box?.key);
  });
  const toggle = (key: string | undefined) => {
    if (key !== undefined) {
      toggled.current = key;
      setOpen(new Set(open.has(key) ? [...open].filter((it) => it !== key) : [...open, key]));
    }
  };

  const current = boxes.find((it) => it.key === focused) ?? boxes[0];
  const go = (find: (from: Box) => Box | undefined) => () =>
    focusKey(frame.current, current && find(current)?.key);
  const beside = (direction: number) => (from: Box) => {
    const place = (box: Box) => layout?.places.get(box.key) ?? { left: 0, top: 0 };
    const distance = (box: Box) => direction * (place(box).left - place(from).left);
    const row = boxes.filter((it) => place(it).top === place(from).top && distance(it) > 0);
    return row.sort((a, b) => distance(a) - distance(b))[0];
  };
  const fit = () => layout && camera?.fit(layout);
  const onKeyDown = onKeys({
    ArrowUp: go((from) => boxes.find((it) => from.inputs.includes(it.key))),
    ArrowDown: go((from) => boxes.find((it) => it.inputs.includes(from.key))),
    ArrowLeft: go(beside(-1)),
    ArrowRight: go(beside(1)),
    Home: go(() => boxes[0]),
    End: go(() => boxes.at(-1)),
    ' ': () => toggle((current?.folds ?? current?.within)?.key),
    '+': () => camera?.scale(ZOOM),
    '=': () => camera?.scale(ZOOM),
    '-': () => camera?.scale(1 / ZOOM),
    '0': fit,
  });
  const composites = [...compositeKeys(steps).values()];
  const isAnyOpen = composites.some((it) => open.has(it));
  const frames = new Map(
    boxes.flatMap(({ within }) => (within ? [[within.key, within.name]] : [])),
  );
  const longest = Math.max(...boxes.map((it) => it.seconds ?? 0), 0.001);

  return (
    <div className="bc-graph">
      <div className="bc-frame" ref={frame} role="group" aria-label="Graph" onKeyDown={onKeyDown}>
        <div className="bc-drawing" ref={drawing}>
          {[...frames].map(([key, name]) => (
            <div className="bc-composite" key={key} style={layout?.places.get(key)}>
              <button tabIndex={-1} aria-label={`Fold ${name}`} onClick={() => toggle(key)}>
                <Icon name="down" />
                <span>{oneLine(name)}</span>
              </button>
            </div>
          ))}
          <svg width={layout?.width} height={layout?.height} aria-hidden="true">
            <path d={layout?.arrows.join('')} />
          </svg>
          {boxes.map((box) => {
            const place = layout?.places.get(box.key);
            const onFocus = (event: React.FocusEvent) => {
              setFocused(box.key);
              if (place && event.target.matches(':focus-visible')) {
                camera?.reveal(place);
              }
            };
            return (
              place && (
                <Node
                  key={box.key}
                  {...{ box, place, longest, onFocus, onOpen }}
                  isCurrent={box === current}
                  onUnfold={() => toggle(box.folds?.key)}
                />
              )
            );
          })}
        </div>
      </div>
      <div className="bc-zoom">
        {composites.length > 0 && (
          <Button onClick={() => setOpen(new Set(isAnyOpen ? [] : composites))}>
            {isAnyOpen ? 'Fold all' : 'Unfold all'}
          </Button>
        )}
        <Button icon="minus" label="Zoom out" onClick={() => camera?.scale(1 / ZOOM)} />
        <Button icon="plus" label="Zoom in" onClick={() => camera?.scale(ZOOM)} />
        <Button icon="fit" label="Fit the graph" onClick={fit} />
      </div>
    </div>
  );
}

interface NodeProps {
  box: Box;
  place: Place;
  /** The time of the slowest box. */
  longest: number;
  isCurrent: boolean;
  onFocus: (event: React.FocusEvent) => void;
  onOpen: (step: Step) => void;
  onUnfold: () => void;
}

function Node({ box, place, longest, isCurrent, onFocus, onOpen, onUnfold }: NodeProps) {
  const { step, label, seconds, folds, notes } = box;
  const names = step.names.join(', ');
  const kind = [names && label, step.type ?? 'sink'].filter(Boolean).join(' → ');
  const figures = [
    step.rows !== null && `${step.isPartial ? '≥ ' : ''}${counted(step.rows, 'row')}`,
    seconds !== null && duration(seconds),
  ];
  return (
    <div className="bc-node" style={place} data-state={box.state} data-folded={!!folds}>
      <button
        data-key={box.key}
        tabIndex={isCurrent ? 0 : -1}
        title={[names || label, kind, ...notes].join('\n')}
        aria-disabled={step.type === null}
        onFocus={onFocus}
        onClick={() => step.type !== null && onOpen(step)}
        // Space folds, and must not click too.
        onKeyUp={(event) => event.preventDefault()}
      >
        <span>
          <strong>{oneLine(names || label)}</strong>
          {box.state !== 'not cached' && <Badge state={box.state} />}
        </span>
        <code>{oneLine(kind)}</code>
        <small>{[...figures, ...notes].filter(Boolean).join(' · ') || 'not run'}</small>
      </button>
      <span className="bc-share" style={{ width: `${(100 * (seconds ?? 0)) / longest}%` }} />
      {folds && (
        <button
          className="bc-unfold"
          tabIndex={-1}
          aria-label={`Unfold ${label}`}
          onClick={onUnfold}
        >
          <Icon name="next" />
          {folds.steps} steps
        </button>
      )}
    </div>
  );
}
