/** An inspector's tab. It knows its notebook by path, and so finds it again when that is reopened. */

import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { LabIcon, ReactWidget } from '@jupyterlab/ui-components';
import * as React from 'react';
import { Connection } from '../connection';
import svgstr from '../icon.svg';
import { Inspector } from './Inspector';

export const inspectorIcon = new LabIcon({ name: 'beamcell:inspector', svgstr });

export class InspectorPanel extends ReactWidget {
  private notebook: NotebookPanel | undefined;

  constructor(
    public path: string,
    private readonly notebooks: INotebookTracker,
    private readonly onAnother: (beside: InspectorPanel) => void,
  ) {
    super();
    this.addClass('bc-root');
    this.addClass('bc-panel');
    this.node.tabIndex = -1;
    this.title.icon = inspectorIcon;
    this.title.closable = true;
    notebooks.widgetAdded.connect(this.attach, this);
    this.attach();
  }

  private readonly attach = (): void => {
    if (this.notebook && !this.notebook.isDisposed) {
      this.path = this.notebook.context.path;
    } else {
      this.notebook = this.notebooks.find((it) => !it.isDisposed && it.context.path === this.path);
      this.notebook?.disposed.connect(this.attach, this);
      this.notebook?.context.pathChanged.connect(this.attach, this);
    }
    this.title.label = `Inspector: ${this.path.replace(/^.*\/|\.ipynb$/g, '')}`;
    this.title.caption = `Beamcell inspector of ${this.path}`;
    this.update();
  };

  protected override render() {
    const session = this.notebook?.sessionContext;
    return (
      <Inspector
        path={this.path}
        connection={session ? Connection.of(session) : null}
        isVisible={this.isVisible}
        onAnother={() => this.onAnother(this)}
      />
    );
  }

  protected override onAfterShow(): void {
    this.update();
  }

  protected override onAfterHide(): void {
    this.update();
  }

  protected override onActivateRequest(): void {
    if (!this.node.contains(document.activeElement)) {
      this.node.focus();
    }
  }

  protected override onCloseRequest(): void {
    this.dispose();
  }
}
