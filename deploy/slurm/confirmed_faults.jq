# Takes [`devices --json`, `findings --json`]. Gives a node and a reason, with a tab between, for
# each device with a confirmed fault. The oldest comes first.

def seconds: sub("\\.[0-9]+Z$"; "Z") | fromdate;

def is_waived: .waiver != null and (.waiver.until | seconds) > now;

# A fault that follows a driver or an architecture is no reason to drain a node.
def is_of_cards: any(.kinds[]; . == "unstable" or . == "device_fault");

# One wrong execution may be a stray particle, unless another device gave the same wrong digest.
def recurred($suspect):
  $suspect.wrong_in_run >= 2
  or ($suspect.executions == $suspect.wrong
      and any(.sides[].devices; length >= 2 and any(.[]; . == $suspect.device)));

(.[0].devices | map({key: .id, value: .}) | from_entries) as $devices
| .[1].findings
| sort_by((.first_seen | seconds), .id)[]
| (.topic == "card_reports") as $reported
| select((is_of_cards or $reported) and (is_waived | not))
| .suspects[] as $suspect
| select($suspect.cleared == null and ($reported or ($suspect.is_proved and recurred($suspect))))
| $devices[$suspect.device_id] as $device
| select($device.labels.node != null)
| [$device.labels.node,
   "finding \(.id), \(.kind) on \($device.name)\(if $device.drill == "" then "" else " (drill)" end)"]
| @tsv
