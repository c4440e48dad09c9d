#!/bin/bash
# Stands for a scheduler's command in a job that goes by an alias, and gives the command the real id. See job_id.py.
name=${0##*/}
real=$ANYBATCH_ID_REAL
# Commands for steps take no array element's name.
[[ $name =~ ^(srun|sattach|sbcast|sstat)$ ]] || real=${ANYBATCH_ID_ELEMENT:-$real}

arguments=()
for argument; do
    # In a launcher's command line, the alias may be in a tool's own path, so only its option is changed.
    if [[ $name =~ run|mpiexec|launch|sh$|sbcast ]] && [[ $argument != --jobid=* && $previous != --jobid ]]; then
        :
    elif [[ $argument =~ ^(|[^/]*[-=:,j])$ANYBATCH_ID_ALIAS([.,:][^/]*)?$ && -n $ANYBATCH_ID_ALIAS ]]; then
        argument=${BASH_REMATCH[1]}$real${BASH_REMATCH[2]}
    fi
    arguments+=("$argument")
    previous=$argument
done

set -f
for assignment in $ANYBATCH_ID_VARIABLES; do
    variable=${assignment%%=*}
    # A value that the job has set itself stays.
    if [[ -z ${!variable+set} || ${!variable} == "$ANYBATCH_ID_ALIAS"* ]]; then
        export "${assignment//%20/ }"
    fi
done

while read -r program; do
    [[ $program == */anybatch-commands-*/* ]] || exec "$program" "${arguments[@]}" <&3 3<&-
done 3<&0 < <(type -ap "$name")
echo "$name: command not found" >&2
exit 127
