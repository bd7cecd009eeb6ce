"""Batch scripts, and what a user does with them, for test_slurm_differential.py.

Each case has a script, which becomes job.sh, and a session in bash. A script that has no #! line gets one for bash. Both can
use the commands in HELPERS. Whatever the session prints, and every file that is left, must be the same on Slurm and on berth."""

# These tell where and by what a job is run, which docs/slurm.md lists as a difference.
OWN_VARIABLES = ("CLUSTER_NAME|CONF|NODE_ALIASES|PRIO_PROCESS|TASK_PID|TOPOLOGY_.*|WORKING_CLUSTER|LAUNCH_NODE_IPADDR|SRUN_COMM_.*|"
                 "STEP_LAUNCHER_PORT|UMASK|DISTRIBUTION|JOB_CPUS_PER_NODE_PACK_GROUP_0|TRES_BIND|GET_USER_ENV|LABELIO|TMPDIR")

HELPERS = {
    # The test cluster has a default for --mem-per-cpu.
    "variables": f"env | grep -E '^(SLURM|CUDA_VISIBLE_DEVICES=.|ENVIRONMENT)' | "
                 f"grep -vE '^SLURMD?_({OWN_VARIABLES})=|MEM_PER_CPU=500' | sort",
    "where": 'echo "task $SLURM_PROCID of $SLURM_NTASKS, $SLURM_LOCALID on node $SLURM_NODEID of $SLURM_NNODES: [$CUDA_VISIBLE_DEVICES]"',
    "await": 'until eval "$@"; do sleep 0.1; done',
    "settle": """await '[ -z "$(squeue -h)" ]'""",
    "try": '"$@" 2> /dev/null; echo "exit $?"',
    "outcome": "scontrol show job $1 | grep -oE '(JobState|ExitCode|Restarts)=[^ ]*' | paste -s",
    "request": """job=$(sbatch --hold --parsable "$@") && squeue -h -j $job -o '%j|%l|%C|%D|%k|%K|%T|%r'; scancel $job""",
}

RUN = "sbatch job.sh; settle"
IN_A_TASK = "srun -l variables | sort"
WAITS = "touch ready; await [ -e go ]"

CASES = {
    "no options": ("variables; echo error >&2; pwd", RUN),
    "a usual one-card training": ("""
        #SBATCH --job-name=train
        #SBATCH --partition=main
        #SBATCH --gres=gpu:1
        #SBATCH --cpus-per-task=2
        #SBATCH --mem=1G
        #SBATCH --time=2:00:00
        #SBATCH --output=%x-%j.out
        #SBATCH --error=%x-%j.err
        variables; echo oops >&2""", RUN),
    "short options": ("#SBATCH -J short -c2 -t 5 -N1 -n 1 -o o.txt -e e.txt -A lab -p main\nvariables", RUN),
    "abbreviations and values after a space": ("#SBATCH --job brief --cpus-per-t 2 --out o.txt\n#SBATCH\t--mem\t100\nvariables", RUN),
    "quotes and comments": ("""
        #SBATCH --job-name="two words"   # --time=5
        ##SBATCH --gres=gpu:2
        # SBATCH --cpus-per-task=2

        #SBATCH --comment='a # b' -o"x y".out
        #SBATCH--ntasks=1
        variables""", "request job.sh;" + RUN),
    "lines that are no directives": ("#!/bin/sh\n #SBATCH -J indented\n#sbatch -J small\ntrue\n#SBATCH -J late\n", "request job.sh"),
    "the last directive wins, then the environment, then the command line": (
        "#SBATCH -J a -t 1\n#SBATCH -J b -t 2 --mem=100",
        "request job.sh; SBATCH_JOB_NAME=c request job.sh; SBATCH_JOB_NAME=c request -J d job.sh"),
    "forms of time": ("true", "for t in 90 1:30 0:30 1:2:3 1-2 1-2:3 2-3:4:5 100:00:00 0 UNLIMITED; do request -t $t job.sh; done"),
    "forms of memory": ("echo $SLURM_MEM_PER_NODE", "for m in 100 1500K 1g 1GB 200m; do sbatch --mem=$m -o $m job.sh; done; settle"),
    "memory for each cpu": ("#SBATCH --mem-per-cpu=100M -c 2\nvariables", RUN),
    "memory and cpus for each card": ("#SBATCH --gpus-per-node=1 --mem-per-gpu=100M --cpus-per-gpu=2\nvariables", RUN),
    "cards in all": ("#SBATCH --gpus=2\nvariables", RUN),
    "gres without a count": ("#SBATCH --gres=gpu\nvariables", RUN),
    "a card for each task": (f"#SBATCH --ntasks=2 --gpus-per-task=1\nvariables; {IN_A_TASK}", RUN),
    "options of a site": ("""
        #SBATCH --account=lab --mail-type=END,FAIL --mail-user=someone@example.org
        #SBATCH --gres-flags=disable-binding --gres=gpu:1 --requeue
        variables""", RUN),
    "a site's qos, features and reservations": ("#SBATCH --qos=high --constraint=fast --reservation=course\necho ran", """
        scontrol update NodeName=n[1-2] AvailableFeatures=fast ActiveFeatures=fast 2> /dev/null
        scontrol create reservation=course StartTime=now Duration=5 Nodes=n1 Users=$(id -un) &> /dev/null
        sbatch job.sh; settle; scontrol delete reservation=course 2> /dev/null; true"""),
    "a whole node": ("#SBATCH --exclusive\necho $SLURM_CPUS_ON_NODE $SLURM_GPUS_ON_NODE $CUDA_VISIBLE_DEVICES", RUN),
    "two nodes with a task for each card": (f"#SBATCH --nodes=2 --ntasks-per-node=2 --gres=gpu:2\nvariables; {IN_A_TASK}", RUN),
    "two nodes without a count of tasks": ("#SBATCH -N 2\nvariables; srun where | sort; scontrol show hostnames | sort -u | wc -l", RUN),
    "the usual rendezvous": ("""
        #SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=2
        nodes=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
        export HEAD=${nodes[0]}
        srun sh -c '[ $SLURMD_NODENAME = $HEAD ] && echo $SLURM_NODEID leads || echo $SLURM_NODEID follows' | sort
        srun -N1 -n1 -w ${nodes[1]} sh -c '[ $SLURMD_NODENAME != $HEAD ] && where'""", RUN),
    "shapes of steps": ("""
        #SBATCH -N2 -n4 --gres=gpu:2
        for options in -n1 -n2 -n3 '-N1 -n2 --gpus-per-task=1' '-N1 -n1 --gres=gpu:1' '-N1 -n1 --gres=none' \\
            '-n2 -c2' -mcyclic '-N1 -n1 -r1'; do
            srun $options where | sort
        done""", RUN),
    "steps that do not fit": (
        "#SBATCH -N2 -n4 --gres=gpu:1\nfor o in -n5 -N3 --gres=gpu:2 --nope; do try srun $o true; done; try srun", RUN),
    "steps side by side": ("""
        #SBATCH -n2 --gres=gpu:2 --mem-per-cpu=100
        for i in 1 2; do
            srun -n1 --exclusive --gres=gpu:1 sh -c 'touch card$CUDA_VISIBLE_DEVICES; await [ -e card0 -a -e card1 ]' &
        done
        wait""", RUN),
    "a step waits for another": (
        "for i in 1 2; do srun sh -c 'mkdir lock && sleep 1 && rmdir lock && echo alone' 2> /dev/null & done; wait", RUN),
    "steps that overlap": (f"srun --overlap sh -c '{WAITS}' & await [ -e ready ]; srun --overlap touch go; wait", RUN),
    "exit codes of tasks": ("""
        #SBATCH -N2 -n4
        try srun sh -c 'exit $SLURM_PROCID'
        try srun -N1 -n1 sh -c 'kill -9 $$'
        try srun no-such-program
        srun -N1 -n1 sh -c 'exit 7'""", "outcome $(sbatch --parsable job.sh; settle)"),
    "kill on bad exit": ("#SBATCH -N2\ntry srun -K sh -c '[ $SLURM_PROCID = 1 ] && exit 3; exec sleep 600'", RUN),
    "files of tasks": ("#SBATCH -N2 -n3\nsrun true; srun -o '%J-%s-%n-%3t.out' -e %t.err sh -c 'where; echo to stderr >&2'", RUN),
    "input of a task": ("echo piped | srun cat; echo filed > in; srun -i in cat; srun --chdir=/usr pwd", RUN),
    "what a task inherits": ("""
        #SBATCH -N2
        export KEPT=1; unset HOME; cd /usr
        srun sh -c 'echo $KEPT $HOME $PWD'
        srun --export=ALL,MORE=2 sh -c 'echo $KEPT $MORE'
        srun --export=MORE=2 /bin/sh -c 'echo $KEPT $MORE'""", RUN),
    "an array": ("#SBATCH --array=0-2\nvariables | grep ARRAY", RUN),
    "an array with a step and a limit": ("#SBATCH -a 2-8:3%2 -o %A-%3a.log\nvariables | grep ARRAY", "request job.sh;" + RUN),
    "an array from a list": ("#SBATCH --array=7,1,3-4\nvariables | grep ARRAY", "request job.sh;" + RUN),
    "cancelling tasks of an array": ("#SBATCH --array=1-6 --hold\necho $SLURM_ARRAY_TASK_ID", """
        job=$(sbatch --parsable job.sh); scancel ${job}_2 ${job}_[4-5]; squeue -h -o '%i %t'; squeue -hr -o '%i %F %K' | sort
        scontrol release $job; settle"""),
    "a task that cancels itself": (
        "#SBATCH -a 0-2 -o /dev/null\nif [ $SLURM_ARRAY_TASK_ID = 0 ]; then scancel ${SLURM_ARRAY_JOB_ID}_0; await false\n"
        "else echo $((SLURM_JOB_ID == SLURM_ARRAY_JOB_ID)) > done$SLURM_ARRAY_TASK_ID; fi", RUN),
    "a step from outside": (f"#SBATCH -N2 -J host\n{WAITS}", """
        job=$(sbatch --parsable job.sh); await [ -e ready ]
        srun --jobid $job --overlap -N2 where | sort; touch go; settle"""),
    "patterns of file names": ("true", r"for p in %j-%J-%s-%t-%n-%10j-%x-%a-%A-%u-%%-%z 'plain\-%j'; do sbatch -o $p job.sh; done; settle"),
    "open mode": ("echo new", "echo old | tee a > t; sbatch -o a --open-mode=append job.sh; sbatch -o t job.sh; settle"),
    "directory and input": (
        "#SBATCH --chdir=below --input=in\ncat; pwd; echo $SLURM_SUBMIT_DIR", "mkdir below; echo fed > below/in;" + RUN),
    "arguments": ("printf '[%s]\\n' \"$@\" {i} \"${i-none}\"", "sbatch -a 1 job.sh -t 'a b' '' --help {i} $'\\xff'; settle"),
    "another interpreter": ("#!/usr/bin/env python3\n#SBATCH -J py\nimport os\nprint(os.environ['SLURM_JOB_NAME'])", RUN),
    "a login shell": ("#!/bin/bash -l\nsrun echo found", RUN),
    "the script as it was": (
        "echo before", "job=$(sbatch -H --parsable job.sh); echo 'echo after' >> job.sh; scontrol release $job; settle"),
    "wrap, stdin and quiet": (
        "#SBATCH -t 3\necho ran", "sbatch --wrap 'echo $SLURM_JOB_NAME'; sbatch -Q < job.sh; settle; request < job.sh"),
    "export": (
        "echo $A/$B/$C", "export A=1 B=2; n=0; for e in ALL NONE A,C=3 ALL,B=4; do sbatch --export=$e -o $((++n)) job.sh; done; settle"),
    "wait": ("exit $1", "try sbatch --wait job.sh 0; try sbatch -W job.sh 3; try sbatch -W --wrap 'kill -9 $$'"),
    "ends": ("eval $1", "for end in true 'exit 3' 'kill -9 $$'; do outcome $(sbatch --parsable job.sh \"$end\"; settle); done"),
    "dependencies": ("echo $1 >> order; exit $2", """
        a=$(sbatch -H --parsable job.sh a 1); b=$(sbatch --parsable -d afterany:$a job.sh b 0)
        sbatch --dependency=afterok:$b job.sh c 0
        await "[ \\$(squeue -h -o %r | grep -c Dependency) = 2 ]"; scontrol release $a; settle"""),
    "a task after each task": ("echo $1 >> task$SLURM_ARRAY_TASK_ID",
                               "sbatch -a 1,3 -d aftercorr:$(sbatch --parsable -a 1,3 job.sh train) job.sh test; settle"),
    "singleton": ("#SBATCH -J one -d singleton\nmkdir lock && echo $1 >> order && rmdir lock", "sbatch job.sh a; sbatch job.sh b; settle"),
    "a script that submits itself again": ("#SBATCH -o round.$1\n[ $1 -lt 3 ] && sbatch -o round$1 job.sh $(($1 + 1)); touch done$1",
                                           "sbatch job.sh 1; await [ -e done3 ]; settle"),
    "a signal for the script": (f"trap 'echo caught; touch go' USR1; ({WAITS}) & wait; wait",
                                "job=$(sbatch --parsable job.sh); await [ -e ready ]; scancel -b -s USR1 $job; settle"),
    "a signal for the tasks": ("#SBATCH -N2\nsrun bash -c 'trap \"echo caught; exit\" USR2; touch ready$SLURM_PROCID; while :; do "
                               "sleep 0.1; done' 2> /dev/null; echo the script goes on",
                               "job=$(sbatch --parsable job.sh); await [ -e ready0 -a -e ready1 ]; scancel --signal=SIGUSR2 $job; settle"),
    "a warning, and a requeue": ("""
        #SBATCH --time=1 --signal=B:USR1@55 --requeue --open-mode=append -e /dev/null
        echo start ${SLURM_RESTART_COUNT:-none}
        [ "$SLURM_RESTART_COUNT" ] && exit
        trap 'echo warned; scontrol requeue $SLURM_JOB_ID' USR1
        while :; do sleep 0.1; done""", """
        job=$(sbatch --parsable job.sh); await "outcome $job | grep -q Restarts=1"
        # Slurm would wait two minutes, and refuses a launch within the second in which it has revoked the last one.
        await "scontrol update JobId=$job StartTime=now+3 &> /dev/null || outcome $job | grep -q COMPLETED"
        await "outcome $job | grep -q COMPLETED"; outcome $job"""),
    "a cancel": ("#SBATCH -e /dev/null\ntrap 'echo saved; exit' TERM; touch ready; while :; do sleep 0.1; done",
                 "job=$(sbatch --parsable job.sh); await [ -e ready ]; scancel $job; settle; outcome $job | cut -f1"),
    "the queue": (f"#SBATCH -t 100 -o /dev/null\n{WAITS}", """
        sbatch -J a-long-name job.sh; await [ -e ready ]; sbatch -H -a 1-5 job.sh
        squeue | cut -c 1-50,61-; squeue -l | tail -n +2 | cut -c 1-56,67-; squeue -O Name:.5,State:10,UserName
        squeue --me -h -t R -o '<%5j>'
        squeue -h -n job.sh -o '%i %Z'; scancel --name job.sh; touch go; settle"""),
    "a job's record": ("#SBATCH -J rec -c 2 -t 1-0 -o %x.out -e /dev/null --comment=why -H\ntrue", """
        job=$(sbatch --parsable job.sh); scontrol update JobId=$job TimeLimit=90
        scontrol -o show job $job | tr ' ' '\\n' |
            grep -E '^(Job|Reason|TimeLimit|Partition|NumCPUs|CPUs/|Command|WorkDir|Std|Comment)' | sort
        scancel $job"""),
    "lists of hosts": ("true", "scontrol show hostnames 'g[08-11,7],head,r[1-2]x[1-2]'; scontrol show hostlist g1,g2,g3,head,g05,g06,g9"),
    "the nodes": (
        "true", "sinfo; sinfo -N; sinfo -s; sinfo -h -o '%P %D %c %m %G %C'; scontrol show node n2 | grep -oE '(CPUTot|Gres)=[^ ]*'"),
    "bad scripts": ("true", r"""
        for text in '' 'echo\n' '#!/bin/sh\r\necho\r\n' '#!/bin/sh\n#SBATCH -J a b' \
            '#!/bin/sh\n#SBATCH -J "a' '#!/bin/sh\n#SBATCH --time = 5'; do
            printf "$text" | try sbatch
        done; try sbatch missing.sh; try sbatch --wrap true job.sh"""),
    "bad options": ("true", """
        for o in --nope --me=1 -t5x --mem=1.5G '--mem=5 --mem-per-cpu=3' -c0 -cx -a3-1 --gres=gpu:9 --gres=foo:1 --mem=1T --signal=FOO@3 \\
            --open-mode=x; do echo $o $(try sbatch $o job.sh); done"""),
    "unknown jobs": ("true", """
        try squeue -j 99999; try squeue -h -j 99998,99999; try squeue -j x; try scancel; try scancel x; try scancel 99999
        try scontrol show job 99999; try scontrol hold 99999; try scontrol requeue 99999; try scontrol nonsense"""),
    "tasks from the cards": ("#SBATCH --gpus-per-node=2 --ntasks-per-gpu=1\necho $SLURM_NTASKS_PER_GPU; srun where | sort", RUN),
    "two tasks on a card": ("#SBATCH --gres=gpu:1 --ntasks-per-gpu=2\nsrun where | sort", RUN),
    "cards from the tasks": ("#SBATCH -n2 --ntasks-per-gpu=2\necho $SLURM_GPUS_ON_NODE; srun where | sort", RUN),
    "what monitors ask": ("#SBATCH -n2 --hold", """
        sbatch -Q job.sh; squeue -h -O NumTasks,cpus-per-task; scancel --me
        scontrol -o show partition main | grep -oE '(PartitionName|Default|State|TotalCPUs|TotalNodes)=[^ ]*'
        scontrol show config | grep -c '^MaxArraySize  *= [0-9]*$'; try scontrol show partition none > /dev/null"""),
    "an id from both streams": ("#SBATCH --account=lab --mail-type=END\ntrue", """
        job=$(sbatch -H job.sh 2>&1 | awk '{print $NF}'); squeue -h -j "$job" -o '%j %a'; scancel "$job\""""),
    "a task's output from both streams": ("echo \"[$(srun --mail-type=NONE echo 1 2>&1)]\"", RUN),
    "a step after a failure": ("echo $1 >> order; exit $2", """
        a=$(sbatch -H --parsable job.sh a 1); sbatch --dependency=afternotok:$a job.sh b 0
        await "squeue -h -o %r | grep -q Dependency"; scontrol release $a; settle"""),
    "no step without a failure": ("echo $1 >> order", """
        a=$(sbatch -H --parsable job.sh a); b=$(sbatch --parsable --kill-on-invalid-dep=yes -d afternotok:$a job.sh b)
        scontrol release $a; settle; outcome $b | cut -f1"""),
    "a step after two failures": ("echo $1 > ran$1; exit $2", """
        a=$(sbatch -H --parsable job.sh a 1); b=$(sbatch -H --parsable job.sh b 0); c=$(sbatch -H --parsable job.sh c 2)
        for both in $a:$b $a:$c; do sbatch -Q -o /dev/null --kill-on-invalid-dep=yes -d afternotok:$both job.sh $((++n)) 0; done
        for job in $a $b $c; do scontrol release $job; done; settle"""),
    "a step after a failure in an array": ("#SBATCH -o /dev/null\ntouch ran$SLURM_ARRAY_TASK_ID; [ \"$SLURM_ARRAY_TASK_ID\" != 1 ]", """
        a=$(sbatch -H --parsable -a 0-2 job.sh); sbatch -Q -d afternotok:$a job.sh; scontrol release $a; settle"""),
    "a job beside another": (WAITS, """
        a=$(sbatch -H --parsable job.sh); sbatch --dependency=after:$a --wrap 'touch go'
        await "squeue -h -o %r | grep -q Dependency"; scontrol release $a; settle"""),
    "a job after a cancelled one": (
        "echo ran", "a=$(sbatch -H --parsable job.sh); sbatch -d after:$a job.sh; scancel $a; settle"),
    "an allocation for a command": ("srun where | sort; echo $SLURM_JOB_NUM_NODES", "salloc -N2 -n2 bash job.sh 2> /dev/null; settle"),
    "an allocation's exit code": ("true", "try salloc sh -c 'exit 5'; salloc --gres=gpu:9 true 2> /dev/null || echo refused; settle"),
    "an allocation with cards": (
        "true", "salloc -J mine -n2 --gpus-per-task=1 sh -c 'echo $SLURM_JOB_NAME; srun where | sort' 2> /dev/null; settle"),
    "a choice by qos": ("#SBATCH --hold\ntrue", "sbatch -Q job.sh; squeue -h -o %j --array-unique --priority; scancel --me --state=PD"),
    "srun by itself": (
        "true", "echo fed | srun cat; try srun --gres=gpu:1 sh -c 'where; echo $SLURM_JOB_NAME; exit 4'; srun -N2 -l where | sort"),
}
