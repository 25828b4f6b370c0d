/** A collection as rows, as an overview or as a chart. A cell's output and the inspector both use it. */

import * as React from 'react';
import { Badge, Button, Empty, focusKey, Notice, Prose, Tabs } from '../controls';
import { extent } from '../format';
import type { Column, Content, Form, Narrowing, Overview, Saved } from '../protocol';
import { Cards } from './Cards';
import { firstChoices, ofColumn, type Choices } from './choices';
import { Explorer } from './Explorer';
import { Filters, Search } from './Narrower';
import { Rows, type Paging } from './Rows';
import { useData, type Data, type Source } from './useData';

type Tab = 'Rows' | 'Overview' | 'Explore';

interface Props {
  title: string;
  /** Goes before the count of rows. */
  heading: React.ReactNode;
  source: Source;
  tabs: Tab[];
  paging: Paging;
  /** What a cell's output holds. It is shown until the user asks for more, and when there is no more. */
  saved?: Saved;
  /** Whether the kernel lacks the collection. Undefined until that is known. */
  isGone?: boolean;
  /** What to offer for a stream that has no recording. */
  unrecorded?: React.ReactNode;
}

interface View {
  tab: Tab;
  narrowing: Narrowing;
  paging: Paging;
  windowInfo: boolean;
  choices: Choices | null;
}

const EVERY_ROW: Narrowing = { search: '', filters: [], sort: null };

function formOf({ tab, paging }: View, choices: Choices | null): Form {
  if (tab === 'Rows') {
    return { form: 'page', ...paging };
  }
  if (tab === 'Overview' || !choices) {
    return { form: 'overview' };
  }
  const { measure, ...channels } = choices;
  return { form: 'chart', ...channels, points: measure === 'points' };
}

function countOf({ form, content }: Content): number {
  return form === 'page' ? content.matches : content.rows;
}

export function DataView(props: Props) {
  const { title, source, tabs, saved } = props;
  const root = React.useRef<HTMLDivElement>(null);
  const first: View = {
    tab: tabs[0] ?? 'Rows',
    narrowing: EVERY_ROW,
    paging: props.paging,
    windowInfo: source.subject.windowInfo,
    choices: null,
  };
  const [changed, setView] = React.useState<View | null>(null);
  const [isAddingFilter, setAddingFilter] = React.useState(false);
  const asked = changed ?? first;
  const change = (change: Partial<View>) => setView({ ...asked, ...change });
  const narrow = (narrowing: Partial<Narrowing>) =>
    change({
      narrowing: { ...asked.narrowing, ...narrowing },
      paging: { ...asked.paging, offset: 0 },
    });

  // The explorer offers the columns of the last overview, and picks its first chart from them.
  const overviewKey = `${source.subject.step} ${String(asked.windowInfo)}`;
  const [known, setKnown] = React.useState<[string, Overview] | null>(
    saved?.form === 'overview' ? [overviewKey, saved.content] : null,
  );
  const overview = known?.[0] === overviewKey ? known[1] : null;
  const choices = overview && (asked.choices ?? firstChoices(overview, asked.windowInfo));
  const data = useData(
    {
      ...source,
      subject: { ...source.subject, windowInfo: asked.windowInfo },
      isActive: source.isActive && !props.isGone && (!saved || changed !== null),
    },
    asked.tab === 'Rows' ? asked.narrowing : { ...asked.narrowing, sort: null },
    formOf(asked, choices),
  );
  const fresh = !data.isPending && data.shown?.form === 'overview' ? data.shown.content : null;
  if (fresh && fresh.rows > 0 && !overview) {
    setKnown([overviewKey, fresh]);
  }

  const state = props.isGone ? 'gone' : data.status?.state;
  const isStatic = !!saved && (state === 'gone' || state === 'changed' || state === 'unrecorded');
  const view = isStatic ? first : asked;
  const isSaved = isStatic || (!data.shown && !data.error && (!state || state === 'running'));
  const shown = isSaved ? saved : data.shown;
  const stale = (isSaved && saved?.stale) || (props.isGone ? null : data.status?.stale);
  const remarks = (isSaved && saved ? saved : data.status)?.remarks ?? [];
  // Whoever opens a collection in the inspector is likely to sort or search it soon.
  const hasPrepared = React.useRef(false);
  React.useEffect(() => {
    if (!saved && state === 'ready' && !hasPrepared.current) {
      hasPrepared.current = true;
      data.prepare();
    }
  });
  const columns = React.useRef<Column[]>([]);
  if (shown && shown.form !== 'chart') {
    columns.current = shown.content.columns;
  }
  const endFilter = () => {
    setAddingFilter(false);
    focusKey(root.current, 'filter');
  };

  let body: React.ReactNode = null;
  if (view.tab === 'Rows' && shown?.form === 'page') {
    body = (
      <Rows
        title={title}
        page={shown.content}
        paging={view.paging}
        sort={view.narrowing.sort}
        isStatic={isStatic}
        isLive={!isSaved && shown.content.isLowerBound}
        onPaging={(paging) => change({ paging })}
        onSort={(sort) => narrow({ sort })}
        onApproach={data.prepare}
        onShortened={() => change({})}
      />
    );
  } else if (view.tab === 'Overview' && shown?.form === 'overview') {
    const explore = (x: string) => {
      change({ tab: 'Explore', choices: ofColumn(x) });
      focusKey(root.current, 'Explore');
    };
    body = <Cards overview={shown.content} onExplore={isStatic ? undefined : explore} />;
  } else if (state === 'unrecorded') {
    body = props.unrecorded;
  } else if (view.tab === 'Explore' && overview && choices) {
    body = (
      <Explorer
        columns={overview.columns}
        choices={choices}
        chart={shown?.form === 'chart' ? shown.content : null}
        onChoices={(choices) => change({ choices })}
      />
    );
  } else if (view.tab === 'Explore' && fresh) {
    body = <Empty title="No rows to draw" />;
  }

  return (
    <div className="bc-data" ref={root} data-static={isStatic}>
      <div className="bc-bar bc-head">
        <div className="bc-heading">
          {props.heading}
          {shown && <span className="bc-count">{extent(shown.content, countOf(shown))}</span>}
          {state === 'live' && <Badge state="live" />}
          {!isStatic && <RunButton data={data} />}
        </div>
        {!isStatic && (
          <div className="bc-tools" onFocus={data.prepare} onPointerEnter={data.prepare}>
            {tabs.length > 1 && (
              <Tabs tabs={tabs} tab={view.tab} onTab={(tab) => change({ tab })} />
            )}
            <div className="bc-narrower">
              <Search value={view.narrowing.search} onSearch={(search) => narrow({ search })} />
              <Button
                icon="filter"
                label="Add a filter"
                data-key="filter"
                aria-expanded={isAddingFilter}
                onClick={() => setAddingFilter(!isAddingFilter)}
              />
              {!saved && (
                <label className="bc-check">
                  <input
                    type="checkbox"
                    checked={view.windowInfo}
                    onChange={(event) =>
                      change({ windowInfo: event.target.checked, choices: null })
                    }
                  />
                  Window info
                </label>
              )}
            </div>
          </div>
        )}
      </div>
      {!isStatic && (
        <Filters
          columns={columns.current}
          filters={view.narrowing.filters}
          isAdding={isAddingFilter}
          onChange={(filters) => narrow({ filters })}
          onDone={endFilter}
        />
      )}
      {stale && (
        <Notice tone="stale">
          <span>
            <strong>STALE:</strong> <Prose text={stale} />
          </span>
        </Notice>
      )}
      {!isStatic && <Trouble data={data} onReset={() => setView({ ...first, tab: asked.tab })} />}
      <div className="bc-body" aria-busy={!isStatic && data.isPending}>
        {body}
      </div>
      {(remarks.length > 0 || isStatic) && (
        <p className="bc-remarks">
          {remarks.length > 0 && <span>{remarks.join('; ')}</span>}
          {isStatic && (
            <span>
              {changed && !props.isGone ? 'The collection has changed since. ' : 'Saved output. '}
              Run the cell to explore it.
            </span>
          )}
        </p>
      )}
    </div>
  );
}

function RunButton({ data }: { data: Data }) {
  const state = data.status?.state;
  const isOn = state === 'live' || state === 'running';
  if (!isOn && state !== 'stopped' && state !== 'failed') {
    return null;
  }
  return (
    <Button icon={isOn ? 'stop' : 'play'} onClick={isOn ? data.stop : data.run}>
      {isOn ? 'Stop' : state === 'failed' ? 'Try again' : 'Resume'}
    </Button>
  );
}

/** Why there is nothing new to show. */
function Trouble({ data, onReset }: { data: Data; onReset: () => void }) {
  const { status, error, shown } = data;
  if (error) {
    return (
      <Notice tone="error">
        <span>
          <Prose text={error} />
        </span>
        <Button
          onClick={() => {
            onReset();
            data.run();
          }}
        >
          Reset the view
        </Button>
      </Notice>
    );
  }
  switch (status?.state) {
    case 'failed':
      return (
        <Notice tone="error">
          <pre>{status.detail}</pre>
        </Notice>
      );
    case 'running':
      return <Notice tone="plain">Running{status.detail && `: ${status.detail}`}</Notice>;
    case 'stopped':
      return shown ? null : <Notice tone="plain">Stopped before it had a result.</Notice>;
    default:
      return null;
  }
}
