/** The search box, and the filters on single columns. */

import * as React from 'react';
import { Button, Choice, Icon, onKeys } from '../controls';
import { oneLine } from '../format';
import { TESTS, type Column, type Filter } from '../protocol';

const TYPING_PAUSE = 200;

export function Search(props: { value: string; onSearch: (text: string) => void }) {
  const [text, setText] = React.useState(props.value);
  const onSearch = React.useRef(props.onSearch);
  onSearch.current = props.onSearch;
  React.useEffect(() => setText(props.value), [props.value]);
  React.useEffect(() => {
    if (text !== props.value) {
      const timer = setTimeout(() => onSearch.current(text), TYPING_PAUSE);
      return () => clearTimeout(timer);
    }
  }, [text, props.value]);
  return (
    <label className="bc-search">
      <Icon name="search" />
      <input
        type="search"
        aria-label="Search"
        placeholder="Search"
        spellCheck={false}
        value={text}
        onChange={(event) => setText(event.target.value)}
      />
    </label>
  );
}

function takesValue(test: Filter['test']): boolean {
  return !test.startsWith('is ');
}

function testsOf(column: Column | undefined): Filter['test'][] {
  const compares = (test: Filter['test']) => test.length === 1;
  switch (column?.kind) {
    case 'text':
      return ['contains', ...TESTS.filter((it) => it !== 'contains')];
    case 'other':
      return TESTS.filter((it) => !compares(it));
    case 'bool':
      return ['=', '≠', 'is missing', 'is present'];
    default:
      return TESTS.filter((it) => it !== 'contains');
  }
}

interface FiltersProps {
  columns: Column[];
  filters: Filter[];
  isAdding: boolean;
  onChange: (filters: Filter[]) => void;
  onDone: () => void;
}

export function Filters({ columns, filters, isAdding, onChange, onDone }: FiltersProps) {
  if (!isAdding && filters.length === 0) {
    return null;
  }
  return (
    <div className="bc-bar">
      {filters.map((filter, at) => {
        const text = oneLine(`${filter.column} ${filter.test} ${filter.value}`.trimEnd(), 80);
        const remove = () => {
          onChange(filters.filter((it) => it !== filter));
          onDone();
        };
        return (
          <span className="bc-chip" key={at}>
            <span>{text}</span>
            <Button icon="close" label={`Remove the filter ${text}`} onClick={remove} />
          </span>
        );
      })}
      {isAdding && (
        <NewFilter columns={columns} onAdd={(it) => onChange([...filters, it])} onDone={onDone} />
      )}
    </div>
  );
}

function NewFilter(props: { columns: Column[]; onAdd: (it: Filter) => void; onDone: () => void }) {
  const { columns, onAdd, onDone } = props;
  const form = React.useRef<HTMLFormElement>(null);
  const [draft, setDraft] = React.useState<Partial<Filter>>({});
  React.useEffect(() => form.current?.querySelector('select')?.focus(), []);
  const column = columns.find((it) => it.name === draft.column) ?? columns[0];
  const tests = testsOf(column);
  const test = tests.find((it) => it === draft.test) ?? tests[0] ?? '=';
  const submit = (event: React.FormEvent) => {
    event.preventDefault();
    if (column) {
      onAdd({ column: column.name, test, value: takesValue(test) ? (draft.value ?? '') : '' });
    }
    onDone();
  };
  return (
    <form
      className="bc-new-filter"
      ref={form}
      onSubmit={submit}
      onKeyDown={onKeys({ Escape: onDone })}
    >
      <Choice
        label="Column"
        options={columns}
        value={column}
        describe={(it) => oneLine(it?.name ?? '', 40)}
        onChange={(it) => setDraft({ ...draft, column: it?.name })}
      />
      <Choice
        label="Test"
        options={tests}
        value={test}
        onChange={(test) => setDraft({ ...draft, test })}
      />
      {takesValue(test) && (
        <input
          aria-label="Value"
          placeholder={column?.kind === 'time' ? '2024-03-09T17:30:00Z' : 'value'}
          spellCheck={false}
          value={draft.value ?? ''}
          onChange={(event) => setDraft({ ...draft, value: event.target.value })}
        />
      )}
      <Button type="submit">Apply</Button>
    </form>
  );
}
