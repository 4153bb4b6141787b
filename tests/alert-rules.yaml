# When each of the chart's alerts begins and ends. scripts/check-rules.sh runs it.
# A series has one value a minute, from minute 0: `1x3` is four ones. reroll is in the namespace `reroll`.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a failure fires for as long as it lasts, through a change of leader
    interval: 1m
    input_series:
      - {series: 'reroll_failed_workloads{namespace="reroll", pod="a"}', values: 0x4 2x54 stale}
      - {series: 'reroll_failed_workloads{namespace="reroll", pod="b"}', values: 0x59 2x59 0x10}
      - {series: 'reroll_failed_workloads{namespace="other", pod="c"}', values: 1x130}
    alert_rule_test:
      - {alertname: RerollRolloutFailed, eval_time: 4m}
      - alertname: RerollRolloutFailed
        eval_time: 5m
        exp_alerts: &failed
          - exp_labels: {namespace: reroll, severity: warning}
            exp_annotations:
              summary: 2 workload(s) failed to roll out after a change of their configuration.
              description: Run `reroll status -A --state failed` to see which, and why.
      - {alertname: RerollRolloutFailed, eval_time: 60m, exp_alerts: *failed}
      - {alertname: RerollRolloutFailed, eval_time: 119m, exp_alerts: *failed}
      - {alertname: RerollRolloutFailed, eval_time: 120m}

  - name: a standby, or another installation's leader, is no leader
    interval: 1m
    input_series:
      - {series: 'reroll_leader{namespace="reroll", pod="a"}', values: 1x9 stale}
      - {series: 'reroll_leader{namespace="reroll", pod="b"}', values: 0x19 1x5}
      - {series: 'reroll_leader{namespace="other", pod="c"}', values: 1x25}
    alert_rule_test:
      - {alertname: RerollNoLeader, eval_time: 14m}
      - alertname: RerollNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica of reroll is acting.
              description: Changes are not lost, but nothing restarts until one leads. Check the pods and their logs.
      - {alertname: RerollNoLeader, eval_time: 20m}

  - name: a watch that stays down is named
    interval: 1m
    input_series:
      - {series: 'reroll_watch_up{namespace="reroll", resource="secrets"}', values: 1x4 0x14 1x5}
      - {series: 'reroll_watch_up{namespace="reroll", resource="jobs"}', values: 1x9 0x5 1x10}
    alert_rule_test:
      - {alertname: RerollWatchDown, eval_time: 14m}
      - alertname: RerollWatchDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: reroll, resource: secrets, severity: warning}
            exp_annotations:
              summary: reroll cannot watch secrets.
              description: The log says whether a right is missing or the API server cannot be reached.
      - {alertname: RerollWatchDown, eval_time: 20m}

  - name: a halt needs a person, and a window does not
    interval: 1m
    input_series:
      - {series: 'reroll_stale_workloads{namespace="reroll", reason="halted"}', values: 11x19 0x5}
      - {series: 'reroll_stale_workloads{namespace="reroll", reason="window"}', values: 3x25}
    alert_rule_test:
      - {alertname: RerollRestartsBlocked, eval_time: 14m}
      - alertname: RerollRestartsBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: reroll, reason: halted, severity: warning}
            exp_annotations:
              summary: Restarts are blocked (halted), and pods run on old configuration.
              description: Run `reroll status -A` to see which workloads, and why.
      - {alertname: RerollRestartsBlocked, eval_time: 20m}

  - name: a wait is too long after a week
    interval: 1m
    input_series:
      - {series: 'reroll_oldest_stale_seconds{namespace="reroll"}', values: 604800 604860 0}
    alert_rule_test:
      - {alertname: RerollStaleTooLong, eval_time: 0m}
      - alertname: RerollStaleTooLong
        eval_time: 1m
        exp_alerts:
          - exp_labels: {namespace: reroll, severity: info}
            exp_annotations:
              summary: A restart has been waiting for 7d 0h 1m 0s.
              description: Run `reroll status -A` to find it, and `reroll release KIND/NAME -n NAMESPACE` to let it go.
      - {alertname: RerollStaleTooLong, eval_time: 2m}

  - name: a lost post fires for a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'reroll_notifications_total{namespace="reroll", sink="slack", result="error"}', values: 0x4 1x25}
      - {series: 'reroll_notifications_total{namespace="reroll", sink="slack", result="success"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: RerollNotificationsFailing, eval_time: 4m}
      - alertname: RerollNotificationsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: reroll, sink: slack, severity: info}
            exp_annotations:
              summary: reroll could not deliver to its slack receiver.
              description: Restarts are not affected. The log gives the receiver's answer.
      - {alertname: RerollNotificationsFailing, eval_time: 21m}
