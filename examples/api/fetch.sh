#!/bin/sh
# Prints the records of $API_URL/STEP that changed in the window, as JSON Lines. Needs curl and jq.
# The API answers {"items": [...], "next": TOKEN}, with a null token on the last page.
set -eu
page=''
while :; do
    # The token goes in on standard input, as arguments are visible to other users.
    body=$(echo "Authorization: Bearer $API_TOKEN" | curl --silent --show-error --fail --retry 3 --max-time 60 --get --header @- \
        --data-urlencode "updated_since=$NIGHTLOAD_SINCE" --data-urlencode "updated_before=$NIGHTLOAD_UNTIL" \
        --data-urlencode "page=$page" "$API_URL/$NIGHTLOAD_STEP")
    printf %s "$body" | jq --compact-output '.items[]'
    page=$(printf %s "$body" | jq --raw-output '.next // empty')
    [ -n "$page" ] || break
done
