CREATE TABLE `rocketmq_meta` (
  `id` int(11) NOT NULL,
  `format_version` int(11) NOT NULL,
  `pruned_until` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `rocketmq_meta` VALUES
(1,1,1798692872281);
CREATE TABLE `rocketmq_records` (
  `message_id` varbinary(255) NOT NULL,
  `consumer_group` varbinary(255) NOT NULL,
  `outcome` varchar(8) NOT NULL,
  `recorded_at` bigint(20) NOT NULL,
  PRIMARY KEY (`message_id`,`consumer_group`),
  KEY `rocketmq_records_by_time` (`recorded_at`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `rocketmq_records` VALUES
('7F0000010001000000000000000000AA','','rollback',1798692872603),
('7F0000010001000000000000000000BB','billing','commit',1798692872605),
('C0000202662B20F6CEF69B8C71960001','','commit',1798692872600);
