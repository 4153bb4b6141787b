# shellcheck shell=bash
# The node's cgroups are children of the caller's, so the caller's limits bind all of it.

create_cgroups() {
  local controller own parent
  for controller in "${CGROUP_CONTROLLERS[@]}"; do
    own=$(awk -F: -v name="$controller" '$2 ~ "(^|,)" name "(,|$)" {print $3}' /proc/self/cgroup)
    parent=$(realpath "/sys/fs/cgroup/$controller$own")
    mkdir -p "$parent/reroll-node-$$"
    echo "$parent/reroll-node-$$" >>"$STATE/cgroups"
    if [[ $controller == cpuset ]]; then
      # A new cpuset is empty, and no process can join it.
      cp "$parent"/cpuset.{cpus,mems} "$parent/reroll-node-$$/"
    fi
  done
}

join_cgroups() {
  local cgroup
  while read -r cgroup; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done <"$STATE/cgroups"
}

remove_cgroups() {
  local cgroup
  [[ -e $STATE/cgroups ]] || return 0
  while read -r cgroup; do
    [[ ! -d $cgroup ]] || await "$cgroup to empty" find "$cgroup" -depth -type d -delete
  done <"$STATE/cgroups"
}
