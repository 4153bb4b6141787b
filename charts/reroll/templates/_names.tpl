{{- /* Names, labels and the image. They follow Reloader's rules, so that selectors and policies carry over. */ -}}

{{- define "reroll.name" -}}
{{ .Values.nameOverride | default .Chart.Name | lower | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "reroll.fullname" -}}
{{ .Values.fullnameOverride | default (printf "%s-%s" .Release.Name (include "reroll.name" .)) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "reroll.chart" -}}
{{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 }}
{{- end }}

{{- define "reroll.namespace" -}}
{{ .Values.namespace | default .Release.Namespace }}
{{- end }}

{{- define "reroll.serviceAccountName" -}}
{{- $account := .Values.reloader.serviceAccount -}}
{{ $account.name | default (ternary (include "reroll.fullname" .) "default" $account.create) }}
{{- end }}

{{- /* A scalar as it was typed. Helm reads every number as a float, which toString prints as 1e+06. */ -}}
{{- define "reroll.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{- /*
(list ROOT TEXT) renders a user's template. Its calls of Reloader's helpers for names are turned into calls
of ours. To define them instead would replace Reloader's own where both are subcharts of one parent.
*/ -}}
{{- define "reroll.tpl" -}}
{{- $text := last . }}
{{- $call := `(\{\{[^}]*\b(?:include|template)\s+")reloader-(name|fullname|chart|serviceAccountName)"` }}
{{- /* One pass finds one call in each action. */}}
{{- range regexFindAll `"reloader-` $text -1 }}{{ $text = regexReplaceAll $call $text `${1}reroll.${2}"` }}{{ end }}
{{- tpl $text (first .) }}
{{- end }}

{{- /* (list ROOT VALUE) gives VALUE as JSON, with every string in it rendered as a template. */ -}}
{{- define "reroll.tplJson" -}}
{{- $root := first . }}
{{- $value := last . }}
{{- $parts := list }}
{{- if kindIs "string" $value }}
  {{- include "reroll.tpl" . | toJson }}
{{- else if kindIs "slice" $value }}
  {{- range $value }}{{ $parts = append $parts (include "reroll.tplJson" (list $root .)) }}{{ end }}
  {{- printf "[%s]" (join "," $parts) }}
{{- else if kindIs "map" $value }}
  {{- range $key, $item := $value }}
    {{- $parts = append $parts (printf "%s:%s" (toJson $key) (include "reroll.tplJson" (list $root $item))) }}
  {{- end }}
  {{- printf "{%s}" (join "," $parts) }}
{{- else }}
  {{- toJson $value }}
{{- end }}
{{- end }}

{{- /* (list ROOT MAP...) gives one map of strings, each rendered as a template. Later maps win. */ -}}
{{- define "reroll.stringMap" -}}
{{- $merged := dict }}
{{- range $map := rest . }}
  {{- range $key, $value := $map }}
    {{- if not (kindIs "invalid" $value) }}
      {{- $_ := set $merged (include "reroll.tpl" (list (first $) $key)) (include "reroll.tpl" (list (first $) (include "reroll.text" $value))) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toYaml $merged }}
{{- end }}

{{- define "reroll.selector" -}}
{{ include "reroll.stringMap" (list . (dict "app" (include "reroll.fullname" .) "release" .Release.Name) .Values.reloader.matchLabels) }}
{{- end }}

{{- /* (list ROOT LABELS). The selector comes last, so that no label of the user's can break it. */ -}}
{{- define "reroll.labels" -}}
{{- $root := first . }}
{{- $chart := include "reroll.chart" $root }}
{{- $common := dict
  "app.kubernetes.io/name" (include "reroll.name" $root)
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/managed-by" $root.Release.Service
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "helm.sh/chart" $chart
  "chart" $chart
  "heritage" $root.Release.Service }}
{{- include "reroll.stringMap" (list $root $common (last .) (include "reroll.selector" $root | fromYaml)) }}
{{- end }}

{{- /*
An object's metadata, from a dict of:
  root     the chart's context
  from     values that may hold its labels, annotations and namespace
  suffix   added to its name
  name     in place of its name
  cluster  true if it has no namespace
The user's labels win here: Prometheus often finds its monitors by `release`.
*/ -}}
{{- define "reroll.metadata" -}}
{{- $from := .from | default dict }}
{{- $release := dict "meta.helm.sh/release-name" .root.Release.Name "meta.helm.sh/release-namespace" .root.Release.Namespace -}}
metadata:
  name: {{ .name | default (print (include "reroll.fullname" .root) (.suffix | default "")) | quote }}
  {{- if not .cluster }}
  namespace: {{ $from.namespace | default (include "reroll.namespace" .root) | quote }}
  {{- end }}
  labels:
    {{- include "reroll.stringMap" (list .root (include "reroll.labels" (list .root dict) | fromYaml) $from.labels) | nindent 4 }}
  annotations:
    {{- include "reroll.stringMap" (list .root $release $from.annotations) | nindent 4 }}
{{- end }}

{{- define "reroll.image" -}}
{{- $image := .Values.image }}
{{- $path := $image.repository | default "" }}
{{- $key := "image.repository" }}
{{- with .Values.global.imageRegistry }}
  {{- $key = "image.name" }}
  {{- $path = $image.name | default $path }}
  {{- if $path }}{{ $path = printf "%s/%s" (trimSuffix "/" .) $path }}{{ end }}
{{- end }}
{{- if not $path }}
  {{- $old := empty .Values.reloader.deployment.image | ternary "" " (reloader.deployment.image is not read)" }}
  {{- fail (printf "set %s to where you pushed reroll's image%s; docs/install.md says how to build it" $key $old) }}
{{- end }}
{{- if regexMatch "(^|/)stakater/reloader" (lower $path) }}
  {{- fail (printf "%s names Reloader's image (%s); set it and image.tag to reroll's" $key $path) }}
{{- end }}
{{- if $image.digest }}
  {{- printf "%s@%s" $path $image.digest }}
{{- else }}
  {{- printf "%s:%s" $path (include "reroll.text" ($image.tag | default .Chart.AppVersion)) }}
{{- end }}
{{- end }}

{{- define "reroll.containerSecurityContext" -}}
{{- $context := .Values.reloader.deployment.containerSecurityContext | default dict | deepCopy }}
{{- if .Values.reloader.readOnlyRootFileSystem }}{{ $_ := set $context "readOnlyRootFilesystem" true }}{{ end }}
{{- toYaml $context }}
{{- end }}

{{- define "reroll.imagePullSecrets" -}}
{{- range concat (.Values.global.imagePullSecrets | default list) (.Values.reloader.deployment.imagePullSecrets | default list) }}
- name: {{ if kindIs "map" . }}{{ quote .name }}{{ else }}{{ quote . }}{{ end }}
{{- end }}
{{- end }}
{{- /* (list ROOT NAME). A policy is cluster-wide, and releases in two namespaces may share a name. */ -}}
{{- define "reroll.policyName" -}}
{{ include "reroll.fullname" (first .) }}-{{ last . }}.{{ include "reroll.namespace" (first .) }}
{{- end }}
