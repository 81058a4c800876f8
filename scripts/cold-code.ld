/*
 * Most of the agent's resident memory is its code, which the kernel maps 64 KiB at a time. So the code that an agent in a
 * cluster does not run is kept apart, and is never mapped. A wrong entry costs memory, and nothing else.
 *
 * In a symbol, each name follows its length. A crate's name at the very end only says where a generic function was compiled,
 * so each pattern asks for more after it.
 */
SECTIONS {
  /* The compiler merges these where they are alike, so their names do not say who calls them. */
  .text.shared : {
    *(.text.*5alloc7raw_vec* .text.*13new_uninit_in* .text.*13drop_in_place* .text.*4Drop4drop* .text.*5Clone5clone*)
    /* Every command's flags are declared at the start. */
    *(.text.*12augment_args*)
  }
  .text.cold : {
    /* The other commands, and files in place of a cluster. */
    *(.text.*10cpu_reaper6replay* .text.*10cpu_reaper6client* .text.*10cpu_reaper5local* .text.*_6replay*)
    *(.text.*3cli6replay[46][htrs]* .text.*3cli7explain* .text.*3cli3top* .text.*3cli6record* .text.*3cli5check* .text.*3cli4demo*)
    *(.text.*3cli7connect* .text.*3api3crd* .text.*13apiextensions* .text.*12port_forward* .text.*11portforward*)
    *(.text.*9telemetry5state*11Deserialize* .text.*9telemetry7history*11Deserialize* .text.*10cpu_reaper*19ContentDeserializer*)
    *(.text.*plotters?* .text.*6askama?* .text.*8schemars?* .text.*13clap_complete?* .text.*tungstenite?* .text.*11encoding_rs?*)
    /* YAML, and the rest of what a kubeconfig can ask for. */
    *(.text.*12serde_saphyr?* .text.*13granit_parser?* .text.*17annotate_snippets?* .text.*11file_loader*)
    *(.text.*13jsonpath_rust?* .text.*4pest?* .text.*_5regex?* .text.*regex_automata?* .text.*regex_syntax?* .text.*12aho_corasick?*)
    /* Backtraces. */
    *(.text.*5gimli?* .text.*9addr2line?* .text.*14rustc_demangle?*)
  }
} INSERT AFTER .text;
