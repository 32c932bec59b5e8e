SELECT pool, labels['cores']::INT AS cores, max(value) AS most_slots, count(*) AS polls
FROM points WHERE name = 'ClaimedSlotsBySize' GROUP BY ALL ORDER BY ALL
