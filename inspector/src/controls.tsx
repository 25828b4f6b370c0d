/** Small pieces that all the views share. */

import * as React from 'react';
import type { StepState } from './protocol';

const ICONS = {
  back: 'M10 3.5 5.5 8l4.5 4.5',
  next: 'M6 3.5 10.5 8 6 12.5',
  first: 'M11.5 3.5 7 8l4.5 4.5M4.5 3.5v9',
  last: 'M4.5 3.5 9 8l-4.5 4.5M11.5 3.5v9',
  down: 'M3.5 6 8 10.5 12.5 6',
  ascending: 'M8 13V3M4.5 6.5 8 3l3.5 3.5',
  descending: 'M8 3v10M4.5 9.5 8 13l3.5-3.5',
  close: 'm4 4 8 8m0-8-8 8',
  filter: 'M2.5 3.5h11L9.5 8.5v4l-3-1.5V8.5z',
  fit: 'M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10',
  graph: 'M5.5 2h5v3.5h-5zM1.5 10.5h5V14h-5zm8 0h5V14h-5zM8 5.5V8M4 10.5V8h8v2.5',
  list: 'M2 3h12v10H2zm4 0v10',
  minus: 'M3.5 8h9',
  plus: 'M3.5 8h9M8 3.5v9',
  play: 'M5 3.5v9L12.5 8z',
  record: 'M8 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8z',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zm3.3 7.8 3.2 3.2',
  stop: 'M4.5 4.5h7v7h-7z',
  clear: 'M3 4.5h10M6.5 4.5v-2h3v2m-5 0 .5 9h6l.5-9',
};

type IconName = keyof typeof ICONS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className="bc-icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

interface ButtonProps extends React.ButtonHTMLAttributes<HTMLButtonElement> {
  icon?: IconName;
  /** Names a button that has only an icon. */
  label?: string;
}

/** One that is disabled keeps the focus, so that the keyboard does not lose its place. */
export function Button({ icon, label, disabled, onClick, children, ...rest }: ButtonProps) {
  return (
    <button
      type="button"
      className={children ? 'bc-button' : 'bc-button bc-bare'}
      aria-label={label}
      title={label}
      aria-disabled={disabled}
      onClick={disabled ? undefined : onClick}
      {...rest}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function Badge({ state }: { state: StepState | 'live' | 'recording' }) {
  return (
    <span className="bc-badge" data-state={state}>
      {state}
    </span>
  );
}

export function Notice(props: { tone: 'stale' | 'error' | 'plain'; children: React.ReactNode }) {
  return (
    <div
      className="bc-notice"
      data-tone={props.tone}
      role={props.tone === 'plain' ? 'status' : 'alert'}
    >
      {props.children}
    </div>
  );
}

/** The kernel's messages put code between backticks. */
export function Prose({ text }: { text: string }) {
  const parts = text.split(/`([^`]*)`/);
  return <>{parts.map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>;
}

export function Empty({ title, children }: { title: string; children?: React.ReactNode }) {
  return (
    <div className="bc-empty">
      <strong>{title}</strong>
      {children}
    </div>
  );
}

/** Whether a key is JupyterLab's: Shift+Enter runs a cell, and its shortcuts have other modifiers. */
export function isShortcut(event: KeyboardEvent | React.KeyboardEvent): boolean {
  const runsCell = event.shiftKey && event.key === 'Enter';
  return runsCell || event.ctrlKey || event.metaKey || event.altKey;
}

/** Runs the action of the key that was pressed, if it has one. */
export function onKeys(actions: Record<string, () => void>) {
  return (event: React.KeyboardEvent) => {
    const action = actions[event.key];
    if (action && !isShortcut(event)) {
      event.preventDefault();
      event.stopPropagation();
      action();
    }
  };
}

/** Moves the focus to the element within `root` that has this `data-key`. */
export function focusKey(root: Element | null, key: string | undefined): void {
  if (key !== undefined) {
    root?.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`)?.focus();
  }
}

export function Tabs<T extends string>(props: { tabs: T[]; tab: T; onTab: (tab: T) => void }) {
  const { tabs, tab, onTab } = props;
  const root = React.useRef<HTMLDivElement>(null);
  const move = (by: number) => () => {
    const next = tabs.at((tabs.indexOf(tab) + by) % tabs.length) ?? tab;
    onTab(next);
    focusKey(root.current, next);
  };
  const onKeyDown = onKeys({ ArrowLeft: move(-1), ArrowRight: move(1) });
  return (
    <div className="bc-tabs" role="tablist" ref={root} onKeyDown={onKeyDown}>
      {tabs.map((it) => (
        <button
          key={it}
          data-key={it}
          role="tab"
          aria-selected={it === tab}
          tabIndex={it === tab ? 0 : -1}
          onClick={() => onTab(it)}
        >
          {it}
        </button>
      ))}
    </div>
  );
}

interface ChoiceProps<T> {
  label: string;
  showsLabel?: boolean;
  options: readonly T[];
  value: T;
  describe?: (option: T) => string;
  onChange: (option: T) => void;
}

/** Options are told apart by position, so that any name, even an empty one, can be one. */
export function Choice<T>(props: ChoiceProps<T>) {
  const { label, showsLabel, options, value, describe = String, onChange } = props;
  return (
    <label className="bc-choice">
      {showsLabel && <span aria-hidden="true">{label}</span>}
      <select
        aria-label={label}
        value={options.indexOf(value)}
        onChange={(event) => onChange(options[Number(event.target.value)] as T)}
      >
        {options.map((option, index) => (
          <option key={index} value={index}>
            {describe(option)}
          </option>
        ))}
      </select>
    </label>
  );
}
