/* See build.rs. A pattern that no longer matches costs memory, and nothing else. */
SECTIONS {
  .text.seldom : {
    /* The commands. `cli::args` and `cli::serve` run at every start. */
    *(.text.*reroll3cli7cluster* .text.*reroll3cli7explain* .text.*reroll3cli7history* .text.*reroll3cli8manifest*)
    *(.text.*reroll3cli6output* .text.*reroll3cli4plan* .text.*reroll3cli7request* .text.*reroll3cli5state*)
    *(.text.*reroll3cli6status* .text.*reroll3cli3run* .text.*engine8snapshot*)
    *(.text.*reroll3cli7cleanup* .text.*reroll3cli6doctor*)
    *(.text.*similar* .text.*clap_complete* .text.*encoding_rs* .text.*annotate_snippets*)
    /* kube's reader of a cloud login plugin's answer. */
    *(.text.*aho_corasick* .text.*regex_automata* .text.*regex_syntax* .text.*jsonpath_rust* .text.*4pest*)
    /* Backtraces. */
    *(.text.*gimli* .text.*addr2line* .text.*miniz_oxide* .text.*rustc_demangle*)
    /* What a setting or a kind switches on: many namespaces, alerts, Jobs, eviction, pinning and bake. */
    *(.text.*_2h2* .text.*proto2h2* .text.*reqwest* .text.*report6alerts* .text.*report7courier*)
    *(.text.*reroll3act3job* .text.*reroll3act7cronjob* .text.*reroll3act5evict* .text.*reroll3act6owners* .text.*json_patch*)
    *(.text.*reroll3act8snapshot* .text.*reroll3act4bake* .text.*fingerprint8revision* .text.*index4pins* .text.*intake4pins*)
    /* Operators and custom sources. */
    *(.text.*index4pods* .text.*intake4pods* .text.*reconcile7request* .text.*act11pod_request*)
    *(.text.*fingerprint8operated* .text.*13custom_source* .text.*settings6custom* .text.*settings7entries*)
  }
} INSERT AFTER .text;
