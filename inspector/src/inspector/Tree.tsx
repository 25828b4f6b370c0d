/** The list of pipelines and their collections. */

import * as React from 'react';
import { Badge, focusKey, Icon, onKeys } from '../controls';
import { counted, oneLine } from '../format';
import type { Pipeline, Step } from '../protocol';
import { keyOf, labelOf, select, titleOf, type Selection } from './selection';

interface Item {
  key: string;
  selection: Selection;
  pipeline: Pipeline;
  step?: Step;
}

/** Those with names, and the unnamed ends of chains. */
function collections(pipeline: Pipeline): Item[] {
  const fed = new Set(pipeline.steps.flatMap((step) => step.inputs));
  return pipeline.steps.flatMap((step, at) => {
    const isLooseEnd = step.names.length === 0 && step.type !== null && !fed.has(at);
    return (isLooseEnd ? [undefined] : step.names).map((name) => {
      const selection = select(pipeline, step, name);
      return { key: keyOf(selection), selection, pipeline, step };
    });
  });
}

interface Props {
  pipelines: Pipeline[];
  selected: Selection | null;
  onSelect: (selection: Selection) => void;
}

export function Tree({ pipelines, selected, onSelect }: Props) {
  const root = React.useRef<HTMLUListElement>(null);
  const [folded, setFolded] = React.useState<string[]>([]);
  const [focused, setFocused] = React.useState('');
  // A cell that runs again puts its steps last, but its collections keep their places here.
  const [ranks] = React.useState(() => new Map<string, number>());
  const inOrder = (items: Item[]) => {
    items.forEach(({ key }) => ranks.set(key, ranks.get(key) ?? ranks.size));
    return items.sort((a, b) => (ranks.get(a.key) ?? 0) - (ranks.get(b.key) ?? 0));
  };
  const items = pipelines.flatMap((pipeline): Item[] => [
    { key: keyOf(select(pipeline)), selection: select(pipeline), pipeline },
    ...(folded.includes(pipeline.id) ? [] : inOrder(collections(pipeline))),
  ]);
  const at = Math.max(
    0,
    items.findIndex((it) => it.key === focused),
  );
  const current = items[at];
  const fold = ({ id }: Pipeline, isFolded: boolean) =>
    setFolded([...folded.filter((it) => it !== id), ...(isFolded ? [id] : [])]);
  const go = (to: number) => () => focusKey(root.current, items[to]?.key);
  const choose = () => current && onSelect(current.selection);
  const onKeyDown = onKeys({
    ArrowUp: go(at - 1),
    ArrowDown: go(at + 1),
    Home: go(0),
    End: go(items.length - 1),
    ArrowLeft: current?.step
      ? go(items.findIndex((it) => it.pipeline === current.pipeline))
      : () => current && fold(current.pipeline, true),
    ArrowRight: () => current && fold(current.pipeline, false),
    Enter: choose,
    ' ': choose,
  });
  return (
    <ul className="bc-tree" role="tree" aria-label="Pipelines" ref={root} onKeyDown={onKeyDown}>
      {items.map((item) => {
        const { key, selection, pipeline, step } = item;
        const isFolded = folded.includes(pipeline.id);
        const name = selection.name ?? (step ? labelOf(step) : titleOf(pipeline, pipelines));
        const isNamed = step ? selection.name !== undefined : pipeline.name !== null;
        const onFold = (event: React.MouseEvent) => {
          event.stopPropagation();
          fold(pipeline, !isFolded);
        };
        return (
          <li
            key={key}
            data-key={key}
            role="treeitem"
            aria-level={step ? 2 : 1}
            aria-expanded={step ? undefined : !isFolded}
            aria-selected={selected !== null && keyOf(selected) === key}
            tabIndex={item === current ? 0 : -1}
            title={step ? `${name}: ${step.type ?? ''}` : name}
            onFocus={() => setFocused(key)}
            onClick={() => onSelect(selection)}
          >
            {!step && (
              <span className="bc-twisty" onClick={onFold}>
                <Icon name={isFolded ? 'next' : 'down'} />
              </span>
            )}
            <span className="bc-name" data-named={isNamed}>
              {oneLine(name)}
            </span>{' '}
            {step && step.state !== 'not cached' && <Badge state={step.state} />}
            {!step && pipeline.recording?.state === 'recording' && <Badge state="recording" />}{' '}
            {step ? (
              <code>{step.type}</code>
            ) : (
              <small>{counted(pipeline.steps.length, 'step')}</small>
            )}
          </li>
        );
      })}
    </ul>
  );
}
