"""Jobs that miss something which their user has. `why` must explain each; `check` must foresee most."""

from typing import NamedTuple

from tests.doctor.jobs import SYSTEM_PATH, Project

DATA = {"data/in.txt": "1\n"}
TOOL = {"tools/fit": "#!/bin/sh\n"}
ON_PATH = {"PATH": f"{{dir}}/tools:{SYSTEM_PATH}"}
PYTHON = "#!/usr/bin/python3\n"
VENV = {"venv/bin/python3": "#!/bin/sh\n", "venv/lib/python3.11/site-packages/fitlib/__init__.py": ""}


class Lack(NamedTuple):
    project: Project
    cause: str
    fix: str
    foreseen: str = ""
    """The id of the finding that `check` gives."""


LACKS = {
    "an input loses its directory": Lack(
        Project("cat data/in.txt", "transfer_input_files = data/in.txt", DATA),
        "data/in.txt is sent, but arrives as in.txt",
        "preserve_relative_paths = true",
        "input-elsewhere",
    ),
    "the same, in an argument": Lack(
        Project(
            lines="executable = /bin/cat\narguments = ./data/in.txt\ntransfer_input_files = data/in.txt",
            files=DATA,
        ),
        "arrives as in.txt",
        "preserve_relative_paths = true",
        "input-elsewhere",
    ),
    "the same, in Python": Lack(
        Project(PYTHON + "open('data/in.txt')", "transfer_input_files = data/in.txt", DATA),
        "arrives as in.txt",
        "preserve_relative_paths = true",
        "input-elsewhere",
    ),
    "the same, in words that no one has seen": Lack(
        Project(
            "echo 'FATAL [io] table <data/'in.txt'> could not be located: missing' >&2; exit 9",
            "transfer_input_files = data/in.txt",
            DATA,
        ),
        "arrives as in.txt",
        "preserve_relative_paths = true",
    ),
    "a closing slash": Lack(
        Project("wc -l < data/in.txt", "transfer_input_files = data/", DATA),
        "sends what is in the directory",
        "Remove the slash",
        "input-elsewhere",
    ),
    "a directory arrives whole": Lack(
        Project("cat in.txt", "transfer_input_files = data", DATA),
        "it has data/in.txt",
        "Use data/in.txt",
        "input-elsewhere",
    ),
    "a file above the directory": Lack(
        Project(
            "cat ../in.txt",
            "initialdir = data/run\ntransfer_input_files = ../in.txt",
            {**DATA, "data/run/x": ""},
        ),
        "arrives as in.txt",
        "use in.txt",
        "input-elsewhere",
    ),
    "a file that is not sent": Lack(
        Project('cat "$1"', "arguments = in.txt", {"in.txt": ""}),
        "in.txt is on your side, but is not sent",
        "Add in.txt to transfer_input_files",
        "file-not-sent",
    ),
    "a script beside the executable": Lack(
        Project(
            lines="executable = bin/go.sh",
            files={"bin/go.sh": '#!/bin/bash\n. "$(dirname "$0")/lib.sh"\n', "bin/lib.sh": ""},
        ),
        "bin/lib.sh is on your side",
        "Add bin/lib.sh to transfer_input_files",
    ),
    "a module beside the script": Lack(
        Project(PYTHON + "import helper", files={"helper.py": ""}),
        "helper.py is on your side",
        "Add helper.py to transfer_input_files",
        "file-not-sent",
    ),
    "the directory for an output": Lack(
        Project("date > res/a.txt", files={"res/old.txt": ""}),
        "The directory res is on your side",
        "mkdir -p res",
        "output-left-behind",
    ),
    "a script that leaves its directory": Lack(
        Project("cd /usr\ncat in.txt", "transfer_input_files = data/in.txt", DATA),
        "leaves that directory: `cd /usr`",
        "here=$PWD",
    ),
    "nothing is copied on a shared file system": Lack(
        Project("cat in.txt", "should_transfer_files = if_needed\ntransfer_input_files = data/in.txt", DATA),
        "data/in.txt was not copied",
        "should_transfer_files = yes",
    ),
    "initialdir moves the start": Lack(
        Project("cat in.txt", "universe = local\ninitialdir = data", {"in.txt": "", "data/x": ""}),
        "but the job starts in",
        "initialdir",
        "input-elsewhere",
    ),
    "a name in another case": Lack(
        Project("cat In.TXT", files={"in.txt": ""}), "but you have in.txt", "exact name"
    ),
    "a tool on the login shell's PATH": Lack(
        Project("fit --fast", files=TOOL, shell=ON_PATH),
        "jobs do not get that PATH",
        "getenv = PATH",
        "not-in-job-environment",
    ),
    "the same, under sh and on the submit host": Lack(
        Project("#!/bin/sh\nif true; then fit; fi\n", "universe = scheduler", TOOL, ON_PATH),
        "jobs do not get that PATH",
        "getenv = PATH",
        "not-in-job-environment",
    ),
    "the same, as an interpreter": Lack(
        Project("#!/usr/bin/env fit\n", files=TOOL, shell=ON_PATH),
        "jobs do not get that PATH",
        "getenv = PATH",
        "not-in-job-environment",
    ),
    "the same, started from Python": Lack(
        Project(PYTHON + "import subprocess\nsubprocess.run(['fit'])", files=TOOL, shell=ON_PATH),
        "jobs do not get that PATH",
        "getenv = PATH",
    ),
    "a PATH of the job's own": Lack(
        Project("fit", 'environment = "PATH=/bin"', TOOL, ON_PATH),
        "the job's own PATH lacks: /bin",
        "$ENV(PATH)",
        "not-in-job-environment",
    ),
    "a function of the login shell": Lack(
        Project("module load gcc"),
        "set up by your login shell",
        "source /etc/profile",
        "not-in-job-environment",
    ),
    "bash's words under sh": Lack(
        Project("#!/bin/sh\nsource /dev/null\n"), "`source` is bash's", "#!/bin/bash"
    ),
    "a variable": Lack(
        Project(PYTHON + "import os\nos.environ['SEED']", shell={"SEED": "hunter2"}),
        "SEED is set in this shell",
        "getenv = SEED",
    ),
    "a variable in a path": Lack(
        Project("cat $DATA/in.txt", files=DATA, shell={"DATA": "{dir}/data"}),
        "`$DATA/in.txt` became /in.txt",
        "getenv = DATA",
        "not-in-job-environment",
    ),
    "a module on PYTHONPATH": Lack(
        Project(PYTHON + "import fitlib", files={"lib/fitlib.py": ""}, shell={"PYTHONPATH": "{dir}/lib"}),
        "on this shell's PYTHONPATH",
        "getenv = PYTHONPATH",
    ),
    "a module on PERL5LIB": Lack(
        Project(
            "#!/usr/bin/perl\nuse Fit::Lib;", files={"lib/Fit/Lib.pm": "1;"}, shell={"PERL5LIB": "{dir}/lib"}
        ),
        "on this shell's PERL5LIB",
        "getenv = PERL5LIB",
    ),
    "a library on LD_LIBRARY_PATH": Lack(
        Project(
            PYTHON + "import ctypes\nctypes.CDLL('libfit.so.1')",
            files={"lib/libfit.so.1": ""},
            shell={"LD_LIBRARY_PATH": "{dir}/lib"},
        ),
        "on this shell's LD_LIBRARY_PATH",
        "getenv = LD_LIBRARY_PATH",
    ),
    "a virtual environment": Lack(
        Project(
            "#!/usr/bin/env python3\nimport fitlib",
            files=VENV,
            shell={"PATH": f"{{dir}}/venv/bin:{SYSTEM_PATH}"},
        ),
        "is active in this shell",
        "venv/bin/python3",
    ),
    "a module in the user's home": Lack(
        Project(PYTHON + "import fitlib", files={"home/.local/lib/python3.11/site-packages/fitlib.py": ""}),
        "is installed in your home",
        "PYTHONPATH=",
    ),
    "an input that may not be executed": Lack(
        Project("./step.sh", "transfer_input_files = step.sh", {"step.sh": "true"}),
        "step.sh may not be executed",
        "chmod +x step.sh",
    ),
    "a second script with Windows line ends": Lack(
        Project("set -e\nbash step.sh", "transfer_input_files = step.sh", {"step.sh": "\r\nexit 0\r\n"}),
        "(CRLF) in step.sh",
        "dos2unix on step.sh",
    ),
    "a command that has a number here": Lack(
        Project("fit", files={"tools/fit3": ""}, shell=ON_PATH), "here it is fit3", "Call it fit3"
    ),
    "a misspelt search path": Lack(
        Project("export PTYHONPATH={dir}/lib\npython3 -c 'import fitlib'", files={"lib/fitlib.py": ""}),
        "the job puts in PTYHONPATH",
        "export PYTHONPATH=",
    ),
    "the executable's old name": Lack(Project("./condor_exec.exe"), "no longer renames", "./run.sh"),
    "a command that does not parse": Lack(
        Project(lines="executable = /bin/sh\narguments = \"-c '; true'\""),
        "cannot read the command: line 1: syntax error",
        "Mend that line",
        "script-syntax",
    ),
    "bash's syntax under sh": Lack(Project("#!/bin/sh\nsizes=(1 2)\n"), "written for bash", "#!/bin/bash"),
    "arguments that fall apart": Lack(
        Project("echo 'usage: fit -L LIMIT' >&2; exit 2", "arguments = \"-L ''cores: 4''\""),
        "3 arguments: [-L] [cores:] [4]",
        "'",
        "wrong-quoting",
    ),
    "no home": Lack(
        Project("echo \"mkdir: cannot create directory '$HOME/.fit': Permission denied\" >&2; exit 1"),
        "`$HOME/.fit` became /.fit",
        "getenv = HOME",
    ),
    "a variable that the program asks for": Lack(
        Project("echo 'Pass a host, or set FIT_SERVER' >&2; exit 1", shell={"FIT_SERVER": "x"}),
        "FIT_SERVER is set in this shell",
        "getenv = FIT_SERVER",
    ),
    "no locale": Lack(
        Project(
            PYTHON + "open('r', 'w').write('\\xe9')", 'environment = "PYTHONCOERCECLOCALE=0 PYTHONUTF8=0"'
        ),
        "do not get your LANG",
        "LANG=C.UTF-8",
    ),
    "no proxy": Lack(Project("echo 'No proxy found' >&2; exit 1"), "grid proxy", "use_x509userproxy"),
    "no way out": Lack(
        Project("echo 'curl: (6) Could not resolve host: x' >&2; exit 6", shell={"https_proxy": "hunter2"}),
        "could not reach another host",
        "getenv = https_proxy",
    ),
    "too little memory": Lack(Project(PYTHON + "bytes(2**62)"), "It requested 128 MiB", "request_memory"),
    "a second script with no #! line": Lack(
        Project(
            PYTHON + "import os\nos.chmod('a.sh', 0o755)\nimport subprocess\nsubprocess.run('./a.sh')",
            "transfer_input_files = a.sh",
            {"a.sh": "true"},
        ),
        "a.sh has no `#!` line, which",
        "#!/bin/bash",
    ),
    "nothing is copied on the submit host": Lack(
        Project("cat in.txt", "universe = local\ntransfer_input_files = data/in.txt", DATA),
        "not copied: in the local and scheduler universes",
        "Use data/in.txt",
        "input-elsewhere",
    ),
    "a program above initialdir": Lack(
        Project(
            lines="executable = /bin/sh\narguments = -c ./step.sh\ninitialdir = data",
            files={**DATA, "step.sh": ""},
        ),
        "but you have ../step.sh",
        "add ../step.sh to transfer_input_files",
    ),
    "conda without its shell function": Lack(
        Project(
            "conda activate fit",
            "getenv = PATH",
            {"tools/conda": "#!/bin/sh\necho \"Run 'conda init' before 'conda activate'\" >&2; exit 1"},
            ON_PATH,
        ),
        "set up by your login shell",
        "etc/profile.d/conda.sh",
        "not-in-job-environment",
    ),
    "too many threads": Lack(
        Project("echo 'libgomp: Thread creation failed' >&2; exit 1"), "requested 1 core", "$OMP_NUM_THREADS"
    ),
    "too long a command": Lack(
        Project("/bin/true $(seq 400000) $(seq 400000)"), "more than Linux passes", "xargs"
    ),
    "too long a socket's path": Lack(
        Project(PYTHON + "import socket\nsocket.socket(socket.AF_UNIX).bind('s' * 200)"),
        "107 bytes",
        "TMPDIR=",
    ),
    "a name that other jobs use": Lack(
        Project("echo \"mkfifo: cannot create fifo '/tmp/1.in': File exists\" >&2; exit 1"),
        "/tmp/1.in was there already",
        "$TMPDIR",
    ),
    "a port that other jobs use": Lack(
        Project(
            PYTHON
            + "from socket import *\na = create_server(('127.0.0.1', 0))\ncreate_server(a.getsockname())"
        ),
        "was taken",
        "a free port",
    ),
    "a file from a later Python": Lack(
        Project(PYTHON + "import pickle\npickle.loads(b'\\x80\\x7f.')"), "another version", "container_image"
    ),
    "too many open files": Lack(
        Project("ulimit -Sn 30; python3 -c \"[open('run.sh') for _ in range(99)]\""),
        "more files open",
        "ulimit -n",
    ),
    "an account with no name": Lack(
        Project(PYTHON + "import pwd\npwd.getpwuid(54321)"), "its user's name", "export USER="
    ),
    "a checkpoint that ends the job": Lack(
        Project("date > state; exit 85", "transfer_checkpoint_files = state"),
        "after a checkpoint",
        "checkpoint_exit_code = 85",
    ),
    "a question at the keyboard": Lack(Project(PYTHON + "input('Go on?')"), "has no terminal", "`input`"),
}
