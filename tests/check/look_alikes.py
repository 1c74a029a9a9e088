"""For each rule, cases that fire and look-alikes that do not. A case is nb/a.ipynb's cells, and any other files."""

from other_courses import LFS_POINTER, badge
from support import notebook_json

FILES = {
    "images/Plot one.png": "",
    "src/train.py": "print(1)\n",
    "nb/b.ipynb": notebook_json('md:# Set up (GPU)\n<a name="old"></a>\n## Again\n## Again'),
}
NSYS = "!cd ../src && nsys profile -t nvtx \\\n    -o base ./a.out"
DRAWS = "import torch\ntorch.randn(3)\n"
SAVED_ERROR = {"cell_type": "code", "source": "1 / 0", "outputs": [{"output_type": "error", "ename": "Error"}]}
DOCKERFILE = "ARG BASE=nvcr.io/nvidia/pytorch:25.01-py3\nFROM ${BASE}\n"


def case(*cells, **files):
    return cells, {name.replace("__", "/").replace("_dot_", "."): text for name, text in files.items()}


FIRES = {
    "dead-link": [
        case(_toc_dot_yml="format: jb-book\nroot: nb/a\nchapters:\n- file: nb/b\n- file: nb/gone  # old\n"),
        case(myst_dot_yml="project:\n  toc:\n  - file: nb/a.ipynb\n  - file: 'nb/gone.md'\n"),
        case("md:[x](gone.py)"),
        case("!python ../src/train.py", "md:[x](gone/model.py)"),
        case("md:![x](../images/plot%20one.png)"),
        case('md:<img src="images/a.png" alt="x">'),
        case("md:<center>\n[x](../src/src/train.py)\n</center>"),
        case("md:[x](www.example.org)"),
        case("md:[x]((https://example.org))"),
        case("md:![x](../images/.png)"),
        case("md:[x](b.ipyn)"),
        case("md:![x](attachment:a.png)"),
        case("md:[x][r]\n\n[r]: gone.py"),
        case(NSYS, "md:[x](base.nsys-rep)"),
        case(NSYS, "md:[x](../src/other.nsys-rep)"),
        case("!(cd ../src; ls); touch made.txt", "md:[x](../src/made.txt)"),
        case("plt.savefig(f'{name}.png')", "md:![x](images/gone.png)"),
        case('md:<img src="gone.png" width="80%"" alt=Amdahl\'s>'),
        case('md:<object data="gone.pdf">'),
        case('md:[x](gone 4.png "title")'),
        case("!nsys profile -o $UNKNOWN ls", "md:[x](picture.png)"),
        case("md:> [a]: gone.md"),
        case("md:A stray ` tick.\n\n[x](gone.md) and `code`"),
        case(f"md:{badge('nb/b.ipynb')} {badge('nb/gone.ipynb')}"),
    ],
    "dead-anchor": [case("md:[x](#nowhere)"), case("md:[x](b.ipynb#Set-up)")],
    "doubtful-link": [
        case("run('out.csv')", "md:[x](out.csv)"),
        case("md:[the dashboard](../../9002/status)"),
        case(docs__index_dot_md="[x](setup.html)", docs__setup_dot_md=""),
        case(docs__index_dot_md="[x](../nb/b)"),
        case("md:[x]({{site.baseurl}}/src/train.py)"),
        case(docs__index_dot_md="---\r\nlayout: home\r\n---\r\n[x](en/week1)"),
        case("!unzip -q d.zip", "md:[x](d/one.csv)"),
        case("!python ../src/train.py", "md:[x](outputs/mesh.vtp)"),
        case("md:[x](/tensorboard/)"),
        case("plt.savefig(f'{name}.png')", "md:![x](loss.png)"),
        case("!python t.py --save_dir out", "md:[x](out/model.pt)"),
    ],
    "spaced-link": [case("md:![x](../images/Plot one.png)")],
    "lfs-pointer": [case("md:![x](p.png) ![y](q.png)", nb__p_dot_png=LFS_POINTER, nb__q_dot_png=LFS_POINTER)],
    "syntax-error": [case("print 'x'"), case("!ls\nif x\n    y"), case("if x:\n    # why\n    y < 1 +")],
    "saved-error": [case(SAVED_ERROR)],
    "late-magic": [case("# time it\n\n%%time\nsum(range(9))")],
    "late-sbatch": [
        case(job_dot_sbatch="#!/bin/bash\nset -eu\n#SBATCH -N 2\n#SBATCH -t 5\n"),
        case("%%writefile job\n#!/bin/sh\nmodule load cuda\n#SBATCH -N 2"),
    ],
    "dos-script": [case(job_dot_sh="#!/bin/bash\r\n#SBATCH -N 2\r\nhostname\r\n")],
    "missing-script": [
        case("!python ../src/trian.py"),
        case("!cd ../source && python train.py"),
        case("!nsys profile -o r python gone.py"),
        case("%%bash\nnvcc -o a gone.cu"),
    ],
    "image-alt": [case("md:![](../src/train.py)"), case('md:<img src="../src/train.py" alt-text="x">')],
    "unlinked-file": [case("md:Open `../src/train.py`."), case("md:Open train.py, and read it.")],
    "orphan-notebook": [case("md:[b](b.ipynb)", nb__c_dot_ipynb=notebook_json("1"))],
    "no-footer": [case("md:# Title", "1")],
    "invalid-notebook": [
        case(nb__a_dot_ipynb=notebook_json("1").replace('"id": "c0",', "")),
        case(nb__a_dot_ipynb=notebook_json("1", nbformat_minor=2)),
        case(nb__a_dot_ipynb=notebook_json("1", "2").replace("c1", "c0")),
    ],
    "unreadable-notebook": [case(nb__a_dot_ipynb="<<<<<<< ours\n{"), case(nb__a_dot_ipynb="")],
    "absolute-path": [
        case("open('/home/ada/x.csv')"),
        case("!cd /workspace/lab && make"),
        case("%cd /srv/course"),
        case(r"open(r'C:\Users\ada')"),
        case(run_dot_sh="cp /lustre/x ."),
    ],
    "fixed-port": [case("!torchrun --master_port=29500 x.py"), case("os.environ['MASTER_PORT'] = '12355'")],
    "fixed-host": [
        case("os.environ['MASTER_ADDR'] = 'gpu001'"),
        case(job_dot_sbatch="#SBATCH --nodelist=dgx[01-02]"),
        case("!curl http://10.1.2.3/x"),
    ],
    "fixed-partition": [case("!srun -N 1 -p gpu hostname"), case(job_dot_sh="#SBATCH --partition=batch")],
    "one-gpu-a-task": [case(job_dot_sh="#SBATCH --gpus-per-task=1\nsrun torchrun --nproc-per-node=4 a.py")],
    "local-master": [
        case(job_dot_sh="#SBATCH -N 2\nexport MASTER_ADDR=localhost\nsrun python a.py"),
        case("!torchrun --nnodes=$SLURM_NNODES --rdzv-endpoint=127.0.0.1:$PORT a.py"),
    ],
    "total-gpus": [case("!srun --nodes=2 \\\n --gpus=8 x"), case("md:```\nsbatch -G 8 job.sh\n```")],
    "token-off": [
        case('md:Run `jupyter lab --ip=0.0.0.0 --NotebookApp.token=""`'),
        case(Dockerfile="FROM x\nCMD jupyter-lab --ServerApp.token='' --port=8888"),
        case(Dockerfile='FROM x\nCMD ["jupyter", "--IdentityProvider.token=", "--ip=0"]'),
    ],
    "base-mismatch": [
        case(x_Dockerfile=DOCKERFILE, x_Singularity="Bootstrap: docker\nFROM: nvcr.io/nvidia/pytorch:22.04-py3")
    ],
    "unseeded": [
        case("import numpy as np\nnp.random.seed(0)", DRAWS),
        case("from numpy.random import default_rng\ndefault_rng()"),
        case("import random\nrandom.seed()\nrandom.shuffle(x)"),
        case("import torch\ntorch.manual_seed(0)", "!cd .. && python s.py", s_dot_py=DRAWS),
        case(f"%%writefile s.py\n{DRAWS}", "!torchrun s.py"),
    ],
    "unexpanded-variable": [
        case("n = 1", "!echo {n} %q{SLURM_PROCID}"),
        case("n = 1\n!seq {n} | awk '{print $1}'"),
        case("n = 1", "!echo {n} $HOME"),
        case("steps = 1", "!train {step}"),
    ],
    "undefined-name": [case("x = 1", "print(x, y)"), case("%%time\nprint(y)")],
    "unused-name": [case("import os"), case("def f():\n    x = 1")],
}

QUIET = {
    "late-magic": [
        case("\n%%time\n# it\n1", "# %%time\n1", "%%bash\n# it\n%%time", "# it\n%time 1", "#@title T\n%%time")
    ],
    "late-sbatch": [
        case("%%writefile job\n#!/bin/sh\n\n# two\n#SBATCH -N 2\nls\n##SBATCH -t 5"),
        case(make_dot_sh="#!/bin/sh\nsbatch <<END\n#!/bin/sh\n#SBATCH -N 2\nEND\n"),
    ],
    "dos-script": [case(job_dot_sh="#!/bin/bash\n#SBATCH -N 2\n", notes_dot_txt="#SBATCH -N 2\r\n")],
    "spaced-link": [case("md:![x](<../images/Plot one.png>)", 'md:<img src="../images/Plot one.png" alt="x">')],
    "lfs-pointer": [case("md:![x](../src/train.py)", nb__p_dot_png=LFS_POINTER)],
    "syntax-error": [
        case("x = !ls\nfor y in x:\n    !echo {y}", "%%bash\nif x", "len?", "pip install x", "await f()", "x = ???"),
        case('print(f"{str("quotes as Python 3.12 allows them")}")', "rate =\nprint(rate)", "f(size= , rate=1)"),
        case("y = your own", nb__a_solution_dot_ipynb=notebook_json("y = 1")),
        case("f(<<FIX ME>>)", "f(x, ?)", "x = ....", "env['KEY'] = # yours", "def f(x):\n    # go on\n"),
        case("<your loop>", "def f():\n    return <the sum>", "f(size=<any>)"),
        case("np.linalg.", "for x in y:\n    # go on\n\nprint(x)"),
        case("# the kernel\n%%writefile k.cu\nint main() {}"),
    ],
    "saved-error": [case(SAVED_ERROR | {"metadata": {"tags": ["raises-exception"]}})],
    "missing-script": [
        case("!cd ../src && python train.py", "!python -m pip --version", "!python $SCRIPT.py", "!echo python a.py"),
        case("%%writefile made.py\n1", "!python made.py", "!mkdir out && cd out"),
        case("!git clone $URL", "!cd cloned && python run.py"),
    ],
    "dead-link": [
        case(CHANGELOG_dot_md="Added [a script](src/gone.py)"),
        case("md:![x](../images/Plot%20one.png) [y](../src/) [z](<../images/Plot one.png>) [w](b.ipynb?x=1)"),
        case("md:`[x](gone)`\n\n    [x](gone)\n\n<!-- [x](gone) --> $a[i](b)$ [m](mailto:a@example.org)"),
        case(NSYS, "md:[x](../src/base.nsys-rep) [old](../src/base.qdrep)"),
        case("%cd ../src", "!ncu --export=k ./a", "md:[x](../src/k.ncu-rep)"),
        case("%%bash\ncd ../src\nOUT=all\nzip -r $OUT .\ntar czf t.tgz .", "md:[x](../src/all.zip) [y](../src/t.tgz)"),
        case("!nsys profile -o /workspace/src/r x; ncu -fo k x", "md:[x](../src/r.nsys-rep) [y](k.ncu-rep)"),
        case("os.system('mkdir out && jupyter nbconvert --to html b.ipynb')", "md:[x](out) [y](b.html)"),
        case(r"md:\begin{equation}F[u](k)\end{equation} \\(F[u](k)\\)"),
        case("cd ../src", "!touch t", "md:[x](../src/t)"),
        case("%%writefile -a k.cu\nint x;", "md:[x](k.cu)"),
        case("!nsys profile -o r%q{RANK} x", "md:[x](r0.nsys-rep)"),
        case("name = 'a'", "!ls > {name}.txt", "plt.savefig(f'p{i}.png')", "md:[x](a.txt) ![y](p1.png)"),
        case("!make -C ../src", "md:[x](../src/p.nsys-rep)", src__Makefile="all:\n\tnsys profile -o p ./a"),
        case("!bash go.sh", "md:[x](out/log.txt)", nb__go_dot_sh="cd out\nls | tee log.txt"),
        case("md:[x](../src/base.nsys-rep)", nb__c_dot_ipynb=notebook_json(NSYS)),
        case("md:<!-- bootcamp: ignore dead-link -->\n[x](gone)"),
    ],
    "dead-anchor": [
        case("md:[a](b.ipynb#Set-up-(GPU)) [b](b.ipynb#set-up-gpu) [c](b.ipynb#old) [d](b.ipynb#again-1) [e](#)"),
        case("md:[a](#scrollTo=l3Pwh9e7d8gN) [b](b.ipynb#cell-id=c1)"),
        case('md:## Setup <a name="s"></a>\n<h2>Raw head</h2>\n\n[a](#Setup-) [b](#Raw-head)'),
    ],
    "doubtful-link": [case(NSYS, "md:[x](../src/base.nsys-rep) [y](/src/train.py)")],
    "image-alt": [case('md:![x](../src/train.py) <img alt="" src="../src/train.py">')],
    "unlinked-file": [
        case("md:[train.py](../src/train.py), or `train.py`."),
        case("md:Run `python train.py`, write new.py, see https://example.org/train.py or torch.nn."),
    ],
    "orphan-notebook": [case("md:[b](b.ipynb#old)", README_dot_md="[a](nb/a.ipynb)"), case(README_dot_md="[all](nb/)")],
    "no-footer": [case("1", "md:## Licensing\nApache 2.0", "", nb__b_dot_ipynb=notebook_json("md:© Us"))],
    "invalid-notebook": [case(nb__a_dot_ipynb=notebook_json("1", nbformat_minor=2).replace('"id": "c0",', ""))],
    "unreadable-notebook": [case(nb__a_dot_ipynb=notebook_json("1").replace("\n", "\r\n").encode("utf-16"))],
    "absolute-path": [
        case("!ls /dev/shm /tmp/x /usr/local/cuda > /dev/null; sed s/home/data/ x; wget https://example.org/data/x"),
        case("# /home/ada\nx = a /data\ny = base + '/results.csv'\nz = f'{root}/data/x'"),
        case(Dockerfile="FROM x\nWORKDIR /workspace"),
        case("open('/home/ada')  # bootcamp: ignore fixed-port, absolute-path"),
    ],
    "fixed-port": [
        case("!torchrun --master_port=$PORT --rdzv-endpoint=localhost:0", "support = 2000\nport = 20000 + job")
    ],
    "fixed-host": [
        case("!export MASTER_ADDR=$(hostname); srun -w $NODE x; pip install a==1.2.3.4"),
        case("os.environ['MASTER_ADDR'] = 'localhost'\nos.environ['MASTER_ADDR'] = head"),
    ],
    "fixed-partition": [case("!srun -p $PART mkdir -p out; srun mkdir -p out", "md:`sbatch -p <partition>`")],
    "one-gpu-a-task": [
        case("!srun --gpus-per-task=1 python a.py", "!srun --gpus-per-task=1 torchrun --nproc_per_node 1 a.py"),
        case("!srun --gpus-per-task=16 torchrun a.py"),
    ],
    "local-master": [
        case(job_dot_sh="#SBATCH --nodes=1\nexport MASTER_ADDR=localhost"),
        case("!MASTER_ADDR=localhost python a.py -N 2", "!srun -N2 torchrun --master-addr=$head a.py"),
    ],
    "total-gpus": [
        case("!srun --gpus-per-node=4 x; docker run --gpus 2 y; srun --gpus=1 z; srun python a.py --gpus 8"),
        case(job_dot_sh="#SBATCH --nodes=1\n#SBATCH --gpus=8"),
    ],
    "token-off": [
        case(
            '!jupyter lab --ServerApp.token="$TOKEN" --NotebookApp.token=abc',
            "token = ''",
            "md:Never use `--ServerApp.token=''`",
        )
    ],
    "base-mismatch": [
        case(Dockerfile=DOCKERFILE, a_dot_def="Bootstrap: docker\nFrom: nvcr.io/nvidia/pytorch:25.01-py3")
    ],
    "unseeded": [
        case(DRAWS, "from torch import manual_seed\nmanual_seed(1)"),
        case("import torch, numpy\nnumpy.random.default_rng(1).random()\ntorch.rand(1, generator=g)\n# torch.rand(1)"),
        case("from numpy import random\nrandom.seed(1)\nrandom.rand()"),
        case(f"import util\n{DRAWS}", nb__util_dot_py="import torch\ntorch.manual_seed(0)"),
        case("!cat s.py", nb__s_dot_py=DRAWS),
        case("# bootcamp: ignore-file unseeded", DRAWS),
    ],
    "unexpanded-variable": [
        case("n = 1", "!echo {n} {n + 1} $n $$HOME %q{{RANK}} '$x'"),
        case("!awk '{print}' x; echo ${HOME} {a,b}; find . -exec ls {} +"),
        case("n = 1", "%%bash\necho {n} $HOME"),
    ],
    "undefined-name": [
        case("pwd", "ls"),
        case("# Complete this section: set SIZE", "print(SIZE)"),
        case(
            "x = !ls\nif x:\n    !ls \\\n  -l\ndisplay(x)", "%%capture out\n%time y = 1", "print(out, y)", "%%bash\nz"
        ),
        case("%run other.py", "print(y)"),
        case("y = FIX ME", "print(y)"),
    ],
    "unused-name": [case("import os", "os.getcwd()"), case("import sys", "!{sys.executable} -V")],
}
