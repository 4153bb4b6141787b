# shellcheck shell=bash
# Runs inside the node's new namespaces, and keeps what the node does away from the machine.

# mask FILE TEXT: in this mount namespace, FILE reads as TEXT and cannot be written.
mask() {
  local stand_in
  stand_in=$(mktemp /run/mask.XXXXXX)
  echo "$2" >"$stand_in"
  chmod 644 "$stand_in"
  mount --bind --options ro "$stand_in" "$1"
}

# The kubelet, containerd and the network plugins write to fixed paths in these folders.
isolate_folders() {
  local folder layers
  mount --no-mtab --types tmpfs --options mode=755 tmpfs /run
  for folder in /etc /var/lib /var/log; do
    layers=$STATE/overlay$folder
    mkdir -p "$layers"/{upper,work}
    mount --types overlay --options "lowerdir=$folder,upperdir=$layers/upper,workdir=$layers/work" \
      overlay "$folder"
  done
}

# A new /sys shows the node's own network devices and cgroups, not the machine's.
isolate_sys() {
  local hierarchy controller
  umount --recursive /sys
  mount --types sysfs --options ro sysfs /sys
  mount --types tmpfs --options mode=755 tmpfs /sys/fs/cgroup
  while IFS=: read -r _ hierarchy _; do
    for controller in "${CGROUP_CONTROLLERS[@]}"; do
      [[ ${hierarchy%%,*} == "$controller" ]] || continue
      mkdir "/sys/fs/cgroup/$hierarchy"
      mount --types cgroup --options "$hierarchy" cgroup "/sys/fs/cgroup/$hierarchy"
    done
  done </proc/self/cgroup
}

# The kubelet starts only with these values. They have no namespace, so it is shown copies.
mask_kernel_settings() {
  local setting
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    mask "/proc/sys/${setting%=*}" "${setting#*=}"
  done
}

isolate_network() {
  hostname "$NODE_NAME"
  mask /etc/resolv.conf "nameserver 127.0.0.1"
  mask /etc/hosts "127.0.0.1 localhost"$'\n'"$NODE_IP $NODE_NAME"
  ip link set lo up
  # A bridge without an address of its own borrows one from the pods that come and go.
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip address add "$NODE_IP/${POD_RANGE#*/}" dev cni0
  ip link set cni0 up
  # Without a route, a packet for a Service is refused before kube-proxy's rules see it.
  ip route add "$SERVICE_RANGE" dev cni0
}

isolate() {
  isolate_folders
  isolate_sys
  mask_kernel_settings
  isolate_network
  # Containers need shared mounts. Sharing comes last, when nothing can spread to the machine.
  mount --make-rshared /
}
