{{- /*
Points each reference of a labelled pod at its revision's snapshot. src/fingerprint/pin.rs has the
same rule, by which the controller makes the snapshots; a test compares the two.
*/ -}}

{{- /* `PATH=KIND/NAME` for each required reference in a list, from (list LIST INDEX PATH FIELD NAME-FIELD KIND). */ -}}
{{- define "reroll.references" -}}
{{- $index := index . 1 }}
{{- $item := print $index "Item" }}
{{- $reference := printf "%s.?%s" $item (index . 3) }}
{{- $name := printf "%s.?%s.orValue('')" $reference (index . 4) -}}
{{ index . 0 }}.orValue([]).transformList({{ $index }}, {{ $item }},
  {{ $name }}.matches('^[a-z0-9.-]+$') && !{{ $reference }}.?optional.orValue(false),
  {{ index . 2 }} + string({{ $index }}) + '/{{ index . 3 | replace ".?" "/" }}/{{ index . 4 }}={{ index . 5 }}/' + {{ $name }})
{{- end }}

{{- $settings := include "reroll.settings" . | fromJson }}
{{- if ne ($settings.pinning | default "none") "none" }}
{{- include "reroll.validate" . }}
{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
  {{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}{{ $version = . }}{{ end }}
{{- end }}
{{- if not $version }}
  {{- fail "config.pinning needs MutatingAdmissionPolicies, which this cluster does not serve: use Kubernetes 1.36, or switch them on in 1.34 or 1.35. To `helm template`, pass --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
{{- $name := include "reroll.policyName" (list . "pinning") }}
{{- $metadata := include "reroll.metadata" (dict "root" . "name" $name "cluster" true) }}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
{{ $metadata }}
spec:
  # A pod that cannot be pinned starts on live sources, and the controller warns of it.
  failurePolicy: Ignore
  # What a webhook injects afterwards has no snapshot.
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: reroll/pin, operator: Exists}
    {{- /* Outside the controller's watches, a pod would wait for ever. */}}
    {{- with $settings.namespaces | default $settings.namespacesToIgnore }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: {{ empty $settings.namespaces | ternary "NotIn" "In" }}
          values: {{ toJson . }}
    {{- end }}
  variables:
    - name: kinds
      expression: |-
        {'configmaps': ['configmap'], 'all': ['configmap'{{ if eq $settings.pinning "all" }}, 'secret'{{ end }}]}[?object.metadata.labels['reroll/pin'].lowerAscii()].orValue([])
    - name: revision
      expression: |-
        object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1').map(o,
          o.kind == 'ReplicaSet'
            ? object.metadata.labels[?'pod-template-hash'].or(object.metadata.labels[?'rollouts-pod-template-hash']).orValue('')
            : o.kind in ['StatefulSet', 'DaemonSet'] ? object.metadata.labels[?'controller-revision-hash'].orValue('') : '').join()
    - name: exceptText
      expression: object.metadata.?annotations[?'reroll/pin-except'].orValue('')
    - name: excepted
      expression: variables.exceptText.split(',').map(item, item.trim().lowerAscii()).filter(item, item != '')
    # The label shows that another release's policy has been here.
    - name: applies
      expression: |-
        variables.kinds.size() > 0 && variables.revision != '' && variables.exceptText.size() <= 4096
        && !('reroll/pinned' in object.metadata.labels)
        && variables.excepted.all(item, item.matches('^(configmap|secret)/[a-z0-9.-]+$'))
    - name: live
      expression: variables.excepted + ['configmap/kube-root-ca.crt', 'configmap/openshift-service-ca.crt']
    # The CEL of Kubernetes 1.34 cannot flatten a list of lists, so these go by way of one string.
    - name: references
      expression: |-
        (
        {{- range $containers := list "containers" "initContainers" }}
        {{- $env := printf "'/spec/%s/' + string(i) + '/env/'" $containers }}
        {{- $from := printf "'/spec/%s/' + string(i) + '/envFrom/'" $containers }}
        object.spec.?{{ $containers }}.orValue([]).transformList(i, container, (
          {{- include "reroll.references" (list "container.?env" "j" $env "valueFrom.?configMapKeyRef" "name" "configmap") | nindent 10 }} +
          {{- include "reroll.references" (list "container.?env" "j" $env "valueFrom.?secretKeyRef" "name" "secret") | nindent 10 }} +
          {{- include "reroll.references" (list "container.?envFrom" "j" $from "configMapRef" "name" "configmap") | nindent 10 }} +
          {{- include "reroll.references" (list "container.?envFrom" "j" $from "secretRef" "name" "secret") | nindent 10 }}
        ).join(' ')) +
        {{- end }}
        {{- $projected := "'/spec/volumes/' + string(i) + '/projected/sources/'" }}
        object.spec.?volumes.orValue([]).transformList(i, volume, (
          {{- include "reroll.references" (list "volume.?projected.?sources" "j" $projected "configMap" "name" "configmap") | nindent 10 }} +
          {{- include "reroll.references" (list "volume.?projected.?sources" "j" $projected "secret" "name" "secret") | nindent 10 }}
        ).join(' ')) +
        {{- include "reroll.references" (list "object.spec.?volumes" "i" "'/spec/volumes/'" "configMap" "name" "configmap") | nindent 8 }} +
        {{- include "reroll.references" (list "object.spec.?volumes" "i" "'/spec/volumes/'" "secret" "secretName" "secret") | nindent 8 }}
        ).join(' ').split(' ').filter(it, it != '').map(it, it.split('='))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !variables.applies ? [] :
          [JSONPatch{op: 'add', path: '/metadata/labels/reroll~1pinned', value: 'true'}] +
          variables.references
            .filter(it, it[1].split('/')[0] in variables.kinds && !(it[1] in variables.live))
            .map(it, [it[0], it[1].split('/')[1] + '.' + variables.revision])
            .filter(it, it[1].size() <= 253)
            .map(it, JSONPatch{op: 'replace', path: it[0], value: it[1]})
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ quote $name }}
{{- end }}
