/** A pipeline's recording, with buttons that start, stop and clear it. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import * as React from 'react';
import { Badge, Button, Notice } from '../controls';
import { bytes, counted, duration, messageOf } from '../format';
import type { Recording, RecordingAction } from '../protocol';

interface Props {
  recording: Recording;
  control: (action: RecordingAction) => Promise<unknown>;
}

async function mayClear({ elements, hasOnlyCopy }: Recording): Promise<boolean> {
  const loss = hasOnlyCopy
    ? 'It has the only copy of messages that were consumed.'
    : 'A new recording will have other data.';
  const { button } = await showDialog({
    title: 'Clear the recording?',
    body: `This deletes its ${counted(elements, 'element')}. ${loss}`,
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Clear' })],
    defaultButton: 0,
  });
  return button.accept;
}

export function Recorder({ recording, control }: Props) {
  const { state, elements } = recording;
  const [isWaiting, setWaiting] = React.useState(false);
  const [error, setError] = React.useState<string | null>(null);
  const act = async (action: RecordingAction) => {
    if (action === 'clear' && elements > 0 && !(await mayClear(recording))) {
      return;
    }
    setWaiting(true);
    setError(await control(action).then(() => null, messageOf));
    setWaiting(false);
  };
  const isOn = state === 'recording';
  const facts =
    state === 'not started'
      ? [`Not recorded: ${recording.sources.join(', ')}`]
      : [
          counted(elements, 'element'),
          bytes(recording.bytes),
          duration(recording.seconds),
          recording.end,
        ];
  const text = facts.filter(Boolean).join(' · ');
  return (
    <>
      <div className="bc-bar bc-recorder" role="group" aria-label="Recording">
        {isOn && <Badge state="recording" />}
        <span title={text}>
          {state === 'stopped' && 'Recorded: '}
          {text}
        </span>
        {state !== 'not started' && (
          <Button icon="clear" disabled={isWaiting} onClick={() => void act('clear')}>
            Clear
          </Button>
        )}
        {(isOn || state === 'not started') && (
          <Button
            icon={isOn ? 'stop' : 'record'}
            disabled={isWaiting}
            onClick={() => void act(isOn ? 'stop' : 'start')}
          >
            {isOn ? 'Stop recording' : 'Start recording'}
          </Button>
        )}
      </div>
      {error && <Notice tone="error">{error}</Notice>}
    </>
  );
}
