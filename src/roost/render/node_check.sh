# shellcheck shell=sh
# Runs one check for the startd, and prints the verdict as an attribute: empty, or why the node is closed.
# Arguments: the attribute, the check's title, its time limit in seconds, and its script in base64.
attribute=$1 title=$2 limit_s=$3 file=$PWD/$1
export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}:/usr/sbin:/sbin"

verdict() {
    text=$(printf %s "$1" | head -c 300 | iconv -c -f utf-8 -t utf-8 2>/dev/null | tr '\0-\37\177"\134' '[ *33]\47/')
    printf '%s = "%s"\n%sAt = %s\n- update:true\n' "$attribute" "${text:-${1:+its check failed}}" "$attribute" "$(date +%s)"
    rm -f "$file" "$file.out"
    exit
}

printf %s "$4" | base64 -d >"$file" || verdict "its $title could not be written to $PWD; is that disk full?"
# Through its interpreter, as the directory may be mounted noexec.
interpreter=$(sed -n '1s/^#!//p' "$file")
began=$(date +%s)
# With KILL, timeout ends itself along with the check's processes, and so waits for none that is stuck.
# shellcheck disable=SC2086
timeout -s KILL "$limit_s" ${interpreter:-/bin/sh} "$file" </dev/null >"$file.out" 2>&1 &
wait $!
status=$?
[ $status != 0 ] || verdict ""
said=$(tail -c 4096 "$file.out" | grep -a '[^[:space:]]' | tail -n 1)
if [ $status = 137 ] && [ $(($(date +%s) - began)) -ge "$limit_s" ]; then
    verdict "its $title did not end within $limit_s s${said:+, and last said: $said}"
fi
verdict "its $title failed: ${said:-it exited with status $status}"
