# The mixed load of the soak benchmark. Each round passes a token from its file `source` to its
# file `result`, and then appends its number to `done`. The file `stop` ends the loop.
nginx -p "$PWD/web" -c nginx.conf -e error.log &
until [ -s web/nginx.pid ]; do sleep 0.1; done
url=$(sed -n 's/^set -- //p' web/run.sh)
round=0
while [ ! -e stop ]; do
    round=$((round + 1))
    mkdir "$round"
    echo "token $round" >"$round/source"
    touch "project/part$((round % 10)).c"
    make -s -C project
    wrk --threads 1 --connections 2 --duration 1s --script slow.lua "$url" >/dev/null
    : >web/access.log
    tar -cf "$round/tar" -C /usr/include/linux netfilter
    tar -xf "$round/tar" -C "$round"
    sqlite3 "$round/db" 'PRAGMA synchronous = OFF; CREATE TABLE t (n); INSERT INTO t VALUES (1)'
    for _ in $(seq 50); do /bin/echo; done >"$round/lines"
    gzip <"$round/source" | gunzip >"$round/part"
    mv "$round/part" "$round/result"
    echo "$round" >>done
    rm -rf "./$((round - 5))"
    sleep 0.5
done
kill $!
wait
