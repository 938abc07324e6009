"""HTCondor's everyday names, for suggestions and for telling a name from a word that lost its quotes."""

import re


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


COMMANDS = _names("""
    accounting_group accounting_group_user allowed_execute_duration allowed_job_duration arguments batch_name
    checkpoint_exit_code concurrency_limits container_image deferral_time docker_image environment error
    executable getenv gpus_maximum_capability gpus_minimum_capability gpus_minimum_memory gpus_minimum_runtime
    grid_resource hold initialdir input jar_files job_lease_duration log machine_count max_idle
    max_materialize max_retries nice_user notification notify_user on_exit_hold on_exit_remove output
    output_destination periodic_hold periodic_release periodic_remove preserve_relative_paths priority queue
    rank request_cpus request_disk request_gpus request_memory require_gpus requirements retry_request_memory
    should_transfer_files stream_error stream_output success_exit_code transfer_executable
    transfer_input_files transfer_output_files transfer_output_remaps universe when_to_transfer_output
    x509userproxy
""")

UNIVERSES = _names("vanilla container docker local scheduler parallel grid java vm")

DAEMONS = (
    *("MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD", "STARTD", "SHARED_PORT", "HAD", "REPLICATION", "CREDD"),
    *("KBDD", "JOB_ROUTER", "DEFRAG", "ROOSTER", "GANGLIAD"),
)

# What people bring from other batch systems, and plain guesses.
MISTAKEN_COMMANDS = {
    **dict.fromkeys(_names("memory mem ram request_ram"), "request_memory"),
    **dict.fromkeys(_names("cpus cores ncpus ntasks threads cpus_per_task request_cores"), "request_cpus"),
    **dict.fromkeys(_names("gpu gpus gres"), "request_gpus"),
    **dict.fromkeys(_names("time walltime runtime request_time"), "allowed_execute_duration"),
    **dict.fromkeys(_names("name job_name jobname"), "batch_name"),
    **dict.fromkeys(_names("command program script exe"), "executable"),
    **dict.fromkeys(_names("input_files inputs transfer_files"), "transfer_input_files"),
    **dict.fromkeys(_names("output_files outputs"), "transfer_output_files"),
    **dict.fromkeys(_names("workdir working_directory cwd chdir"), "initialdir"),
    "disk": "request_disk",
    "out": "output",
    "err": "error",
    "email": "notify_user",
}

BUILT_IN_MACROS = _names("""
    Cluster ClusterId Process ProcId JobId JobListId TaskId Item ItemIndex Row Step Node DOLLAR
    ARCH OPSYS OPSYSANDVER OPSYSMAJORVER OPSYSVER IsLinux IsWindows SPOOL SUBMIT_FILE SUBMIT_TIME
    Year Month Day request_cpus request_memory VM_MEMORY VM_VCPUS
    JOB NODE_NAME RETRY DAGManJobId DAG_STATUS DAG_PARENT_NAMES FAILED_COUNT
""")

# Everyday settings that have no default, so that HTCondor does not list them.
KNOBS = _names("""
    ALLOW_ADMINISTRATOR ALLOW_ADVERTISE_MASTER ALLOW_ADVERTISE_SCHEDD ALLOW_ADVERTISE_STARTD ALLOW_DAEMON
    ALLOW_NEGOTIATOR ALLOW_READ ALLOW_WRITE CONDOR_HOST NETWORK_HOSTNAME NUM_CPUS MEMORY STARTD_ATTRS
    SEC_DEFAULT_AUTHENTICATION SEC_DEFAULT_AUTHENTICATION_METHODS SEC_DEFAULT_ENCRYPTION SEC_DEFAULT_INTEGRITY
    TRUST_UID_DOMAIN SCHEDD_HOST CCB_RECONNECT_TIME DOCKER_LOG_DRIVER_NONE JOB_DEFAULT_REQUESTGPUS
    NUM_SLOTS_TYPE_1 SLOT_TYPE_1 SLOT_TYPE_1_PARTITIONABLE
""")
# Families of settings with a part that the admin chooses.
OTHER_KNOBS = re.compile(
    r"SLOT\d+.*|SLOT_TYPE_\d+(_(?!PART)\w+|_PARTITIONABLE)?|NUM_SLOTS_TYPE_\d+|GROUP_\w+|\w+_CRON_\w+|\w+_LIMIT|JOB_(ROUTER|TRANSFORM)_\w+"
    r"|\w+_(LOCK|ADDRESS_FILE|GAHP_DEBUG|LOG_ON_OPEN)|STARTER_ATTRS"
)

KEYWORDS = frozenset(_names("true false undefined error is isnt my target parent"))

_ATTRIBUTE = re.compile(
    r"""(Request|Require|Num|Job|Last|Total|Remote|Machine|Match|Has|Is|Want|Detected|Available|Assigned
        |Exit|Hold|Vacate|Cumulative|Committed|Current|Entered|OpSys|Slot|Submit|Transfer|GPUs_|CUDA|Condor
        |DAG|x509|Auth|Acct|Recent|Child|GLIDEIN_|Roost|Max|Min|Bytes|Block|Success|Preempting|Cloud)(?-i:[A-Z_a-z])\w*
      |\w+(Usage|Time|Date|Size|Idle|Domain|Id|Name|Version|Provisioned|Count|Duration|LoadAvg|Prio|Memory|Mb)
      |Arch|OpSys|Machine|Name|Memory|Disk|Cpus|GPUs|Mips|KFlops|State|Activity|Rank|LoadAvg|Microarch
      |Owner|User|Cmd|Args|Arguments|Iwd|Requirements|AccountingGroup|Capability|ClockDay|ClockMin|Start
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_attribute(word: str) -> bool:
    """Whether a word has the form of one of HTCondor's own job or machine attributes."""
    # `short`, `island` and `match` are words; `IsDesktop` and `memory` are names.
    plain_word = (word.isalpha() and word[1:].islower()) or word.isupper()
    match = _ATTRIBUTE.fullmatch(word)
    return match is not None and not (plain_word and (match[1] or match[2]))


def unprefixed(name: str) -> str:
    """Without a prefix such as `STARTD.`."""
    return name.rpartition(".")[2]
