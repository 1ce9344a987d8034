"""Alerts. A live session and `evaluate` read, fire and judge them with the same code.

| Module     | Holds                                                          |
|------------|----------------------------------------------------------------|
| `alert`    | `Alert`, which is the settings of one                          |
| `reading`  | What a forecast says of an alert's actions                     |
| `trigger`  | When readings make it fire                                     |
| `replay`   | Its hits and false alerts on labelled data, and its thresholds |
| `defaults` | The thresholds that a model's held-out training data gives     |
| `watch`    | A session's alerts, with those for problems                    |
"""

from nextact.live.alerts.alert import Alert

__all__ = ["Alert"]
