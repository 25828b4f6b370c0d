/** Beamcell's JupyterLab extension: the inspector, and interactive tables and charts under cells. */

import { ILayoutRestorer, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import {
  Dialog,
  ICommandPalette,
  InputDialog,
  showDialog,
  WidgetTracker,
} from '@jupyterlab/apputils';
import { ILauncher } from '@jupyterlab/launcher';
import { IMainMenu } from '@jupyterlab/mainmenu';
import { INotebookTracker } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { UUID } from '@lumino/coreutils';
import { Menu } from '@lumino/widgets';
import { inspectorIcon, InspectorPanel } from './inspector/panel';
import { rendererFactory } from './output';
import base from './style/base.css';
import data from './style/data.css';
import inspector from './style/inspector.css';

const OPEN = 'beamcell:open-inspector';

const outputs: JupyterFrontEndPlugin<void> = {
  id: 'beamcell-inspector:outputs',
  description: 'Makes the tables and overviews of show! interactive.',
  autoStart: true,
  requires: [IRenderMimeRegistry],
  activate(_, registry: IRenderMimeRegistry) {
    const style = document.head.appendChild(document.createElement('style'));
    style.textContent = [base, data, inspector].join('\n');
    registry.addFactory(rendererFactory);
  },
};

/** The only open Beamcell notebook, or else the one that the user picks. */
async function chooseNotebook(notebooks: INotebookTracker): Promise<string | null> {
  const own = notebooks.filter(({ sessionContext: { session, kernelPreference } }) =>
    (session?.kernel?.name ?? kernelPreference.name ?? '').includes('beamcell'),
  );
  const items = [...new Set(own.map((it) => it.context.path))];
  const title = 'Beamcell Inspector';
  if (items.length > 1) {
    const current = Math.max(0, items.indexOf(notebooks.currentWidget?.context.path ?? ''));
    const label = 'Which notebook?';
    return (await InputDialog.getItem({ title, label, items, current, okLabel: 'Inspect' })).value;
  }
  if (items.length === 0) {
    const body = 'Open a notebook with the Beamcell kernel first.';
    await showDialog({ title, body, buttons: [Dialog.okButton()] });
  }
  return items[0] ?? null;
}

const inspectors: JupyterFrontEndPlugin<void> = {
  id: 'beamcell-inspector:inspector',
  description: 'Shows a notebook’s pipelines, collections and recordings.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette, ILauncher, IMainMenu, ILayoutRestorer],
  activate(
    app,
    notebooks: INotebookTracker,
    palette: ICommandPalette | null,
    launcher: ILauncher | null,
    mainMenu: IMainMenu | null,
    restorer: ILayoutRestorer | null,
  ) {
    const tracker = new WidgetTracker<InspectorPanel>({ namespace: 'beamcell-inspector' });
    const open = async (path: string, id = `beamcell-${UUID.uuid4()}`, beside?: InspectorPanel) => {
      const panel = new InspectorPanel(path, notebooks, (it) => void open(it.path, undefined, it));
      panel.id = id;
      panel.title.changed.connect(() => void tracker.save(panel));
      const ref = (beside ?? notebooks.find((it) => it.context.path === path))?.id;
      app.shell.add(panel, 'main', { mode: 'split-right', ref });
      await tracker.add(panel);
    };
    app.commands.addCommand(OPEN, {
      label: ({ from }) => (from === 'launcher' ? 'Beamcell Inspector' : 'Open Beamcell Inspector'),
      caption: 'Look at a notebook’s pipelines and their data',
      icon: ({ from }) => (from === 'palette' ? undefined : inspectorIcon),
      async execute({ path, id }) {
        const chosen = typeof path === 'string' ? path : await chooseNotebook(notebooks);
        if (chosen !== null) {
          await open(chosen, typeof id === 'string' ? id : undefined);
        }
      },
    });
    palette?.addItem({ command: OPEN, category: 'Beamcell', args: { from: 'palette' } });
    launcher?.add({ command: OPEN, category: 'Other', args: { from: 'launcher' } });
    const menu = new Menu({ commands: app.commands });
    menu.title.label = 'Beamcell';
    menu.addItem({ command: OPEN });
    mainMenu?.addMenu(menu, true, { rank: 60 });
    void restorer?.restore(tracker, {
      command: OPEN,
      args: ({ path, id }) => ({ path, id }),
      name: ({ id }) => id,
    });
  },
};

export default [outputs, inspectors];
