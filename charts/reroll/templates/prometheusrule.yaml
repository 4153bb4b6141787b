{{- if .Values.prometheusRule.enabled }}
{{- $ours := printf "namespace=%q" (include "reroll.namespace" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "reroll.metadata" (dict "root" . "from" .Values.prometheusRule) }}
spec:
  groups:
    - name: reroll
      rules:
        - alert: RerollNoLeader
          expr: |
            absent(reroll_leader{ {{- $ours -}} } == 1)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No replica of reroll is acting.
            description: Changes are not lost, but nothing restarts until one leads. Check the pods and their logs.
        - alert: RerollWatchDown
          expr: |
            min by (namespace, resource) (reroll_watch_up{ {{- $ours -}} }) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: {{ "reroll cannot watch {{ $labels.resource }}." }}
            description: The log says whether a right is missing or the API server cannot be reached.
        - alert: RerollRolloutFailed
          expr: |
            max by (namespace) (reroll_failed_workloads{ {{- $ours -}} }) > 0
          labels:
            severity: warning
          annotations:
            summary: {{ "{{ $value }} workload(s) failed to roll out after a change of their configuration." | quote }}
            description: Run `reroll status -A --state failed` to see which, and why.
        - alert: RerollRestartsBlocked
          expr: |
            max by (namespace, reason) (
              reroll_stale_workloads{ {{- $ours }}, reason=~"refused|invalid-annotation|missing-source|after-unknown|after-cycle|halted|flapping|pinned|undone|cluster-halted"}
            ) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: {{ "Restarts are blocked ({{ $labels.reason }}), and pods run on old configuration." }}
            description: Run `reroll status -A` to see which workloads, and why.
        - alert: RerollStaleTooLong
          expr: |
            max by (namespace) (reroll_oldest_stale_seconds{ {{- $ours -}} }) > {{ .Values.prometheusRule.staleAfterHours }} * 3600
          labels:
            severity: info
          annotations:
            summary: {{ "A restart has been waiting for {{ $value | humanizeDuration }}." }}
            description: Run `reroll status -A` to find it, and `reroll release KIND/NAME -n NAMESPACE` to let it go.
        - alert: RerollNotificationsFailing
          expr: |
            sum by (namespace, sink) (increase(reroll_notifications_total{ {{- $ours }}, result!="success"}[15m])) > 0
          labels:
            severity: info
          annotations:
            summary: {{ "reroll could not deliver to its {{ $labels.sink }} receiver." }}
            description: Restarts are not affected. The log gives the receiver's answer.
{{- end }}
