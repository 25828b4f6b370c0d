/** Renders the output of `show!`, and connects it to its notebook's kernel if that still has the data. */

import type { ISessionContext } from '@jupyterlab/apputils';
import type { IRenderMime } from '@jupyterlab/rendermime';
import { ReactWidget } from '@jupyterlab/ui-components';
import type { Widget } from '@lumino/widgets';
import * as React from 'react';
import { Connection } from './connection';
import { isShortcut } from './controls';
import { DataView } from './data/DataView';
import { oneLine } from './format';
import { useKernel } from './hooks';
import { MIME_TYPE, type Saved } from './protocol';

const DEFAULT_ROWS = 20;

function Output({ saved, connection }: { saved: Saved; connection: Connection | null }) {
  const process = useKernel(connection, 'process');
  // The process may have started during the cell that made this output.
  React.useEffect(() => {
    if (connection?.getState().process !== saved.subject.process) {
      void connection?.greet();
    }
  }, [connection, saved]);
  const isHere = process === saved.subject.process;
  const page = saved.form === 'page' ? saved.content : null;
  const isAll = !page || (page.rows.length === page.total && !page.isLowerBound);
  const paging = {
    offset: page && page.offset + page.skipped > 0 ? null : 0,
    limit: Math.max(page?.rows.length ?? 0, isAll ? DEFAULT_ROWS : 1),
  };
  return (
    <DataView
      title={saved.title}
      heading={<strong className="bc-title">{oneLine(saved.title)}</strong>}
      source={{ connection, subject: saved.subject, data: '', isActive: isHere }}
      tabs={page ? ['Rows'] : ['Overview', 'Explore']}
      paging={paging}
      saved={saved}
      isGone={!isHere && process !== undefined}
    />
  );
}

/** That of the notebook or console in which the widget lies. */
function sessionAround(widget: Widget | null): ISessionContext | null {
  if (widget && 'sessionContext' in widget && widget.sessionContext) {
    return widget.sessionContext as ISessionContext;
  }
  return widget && sessionAround(widget.parent);
}

class Renderer extends ReactWidget implements IRenderMime.IRenderer {
  private saved: Saved | null = null;
  private models = 0;

  constructor() {
    super();
    this.addClass('bc-root');
    this.addClass('bc-output');
    // Or a letter typed on a button would be a notebook's command, such as to delete the cell.
    this.node.addEventListener('keydown', (event) => {
      if (!isShortcut(event) && event.key !== 'Escape') {
        event.stopPropagation();
      }
    });
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.saved = model.data[MIME_TYPE] as unknown as Saved;
    this.models += 1;
    this.update();
    return Promise.resolve();
  }

  protected override render() {
    const session = sessionAround(this.parent);
    const connection = session && Connection.of(session);
    return this.saved && <Output key={this.models} saved={this.saved} connection={connection} />;
  }
}

/** It is safe in an untrusted notebook: nothing in the output is ever treated as markup or code. */
export const rendererFactory: IRenderMime.IRendererFactory = {
  safe: true,
  mimeTypes: [MIME_TYPE],
  defaultRank: 10,
  createRenderer: () => new Renderer(),
};
